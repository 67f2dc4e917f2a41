def page_count(products, per_page):
    return len(products) // per_page


def page(products, number, per_page):
    return products[(number - 1) * per_page : number * per_page]
