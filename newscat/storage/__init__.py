"""All SQL: schema, migrations, writes, search and summaries.

Some stored names differ from the terms that the code uses:

    filings                      assignments: each story's effective category, after labels
    shelves                      category list, as ',3,17,': the id of every category whose filter matches
    tallies, shelf               counters by scope, period and category; a category id
    shelvings                    counters by signature: a duplicate group's category lists, joined by '|'
    shelf_codes, packed_shelves  dictionary encoding of category lists; each story's uint16 code
"""
