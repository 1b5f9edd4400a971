"""The terms of the model of attainable time, for each form of work. `model/device.py` explains the constants."""
