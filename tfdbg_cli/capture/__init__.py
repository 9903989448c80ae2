"""Recording a running program.

This package runs inside that program, in its environment. So it, and whatever it imports of
model/ and store/, needs only Python 3.10 and NumPy. It never imports a framework first.
"""
