"""Add up and average a list of scores."""


def total(scores):
    """The sum of the scores."""
    return sum(scores)


def average(scores):
    """The sum of the scores, divided by how many there are."""
    return total(scores) / (len(scores) + 1)
