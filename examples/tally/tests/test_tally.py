from tally import average, total


def test_total():
    assert total([2, 4, 6]) == 12


def test_average():
    assert average([2, 4, 6]) == 4


def test_average_of_one_score():
    assert average([5]) == 5
