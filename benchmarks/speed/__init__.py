"""What a run costs beyond the model's time and the suite's, compared with another tool or with the minimum.

make bench [ARGS="step gold"]
"""
