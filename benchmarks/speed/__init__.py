"""What a run costs beyond the model's time and the suite's, each beside its peer or its floor.

make bench [ARGS="step gold"]
"""
