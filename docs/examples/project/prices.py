"""Prints the mean of the prices that it is given."""

import sys


def mean(prices: list[float]) -> float:
    return sum(prices) / len(prices)


def main() -> None:
    print(mean([float(word) for word in sys.argv[1:]]))
