"""Where two runs part.

sides        which step of one run faces which of the other
pairing      which tensor of a step faces which; `stand_ins` adds pairs where the ops differ
gaps         how far apart two tensors are, from their `elements` or what was `recorded` of them
rounding     how far apart rounding alone could have put them
judging      whether each pair agrees
unseen       whether what was not compared could hide a difference
blame        which difference is real and came first; `causes` says what kind it is
steps        all of that, step by step; `comparison` gives the verdict
"""
