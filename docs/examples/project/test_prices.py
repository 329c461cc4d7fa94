import unittest

import prices


class Mean(unittest.TestCase):
    def test_lies_between_two_prices(self) -> None:
        self.assertEqual(prices.mean([3, 5]), 4)
