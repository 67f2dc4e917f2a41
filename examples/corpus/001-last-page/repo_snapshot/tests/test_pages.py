from catalog.pages import page, page_count


def test_full_pages():
    assert page_count(range(20), 10) == 2


def test_a_partly_filled_page_counts():
    assert page_count(range(21), 10) == 3


def test_the_second_page():
    assert page(list(range(21)), 2, 10)[0] == 10
