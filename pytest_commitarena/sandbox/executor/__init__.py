"""The program that lives inside every sandbox.

It uses only the standard library of Python 3.7, and reaches the sandbox as source on its standard
input. Where there is a PID namespace it is process 1, which nothing inside can signal or stop.
"""
