import pytest

from motionrec.runtime.threads import in_parallel


def test_results_come_in_order_and_few_items_are_taken_ahead():
    items = iter(range(100))
    results = in_parallel(lambda item: item * item, items, 2)
    assert next(results) == 0
    assert next(items) == 3
    assert list(results) == [item * item for item in range(1, 100) if item != 3]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(in_parallel(lambda item: 1 / item, [1, 0, 2], 2))
