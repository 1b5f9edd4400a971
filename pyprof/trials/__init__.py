"""`pyprof try`: runs a script with and without fixes, and says which of them gain.

`running` makes one run, in which `child/` watches the script. `timing` turns the run into a steady rate, and
`training` compares its data and numbers with the baseline's. `search` chooses what to try and `proof`
checks its choice, with the statistics of `comparing`. `results` words what they found. Only `child/` imports torch.
"""
