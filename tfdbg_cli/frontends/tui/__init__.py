"""The full-screen UI.

`app.App` holds all state, takes keys and clicks, and draws each frame afresh onto a `Surface`.
Panes draw only their visible window, and whatever reads a file goes through `Jobs`. Only `terminal`
runs a real screen, so everything else can be driven in process.
"""
