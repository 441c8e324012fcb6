def page_count(items, per_page):
    full, rest = divmod(items, per_page)
    return full + 1 if rest >= 0 else full
