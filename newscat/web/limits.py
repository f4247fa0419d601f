"""Upper limits on a request's size and on the size of its response."""

HEADER_BYTES = 64 * 2**10
BODY_BYTES = 32 * 2**20
BODY_TOO_LARGE = f"The body is over the limit of {BODY_BYTES // 2**20} MiB. Send it in parts."
BATCH_STORIES = 10_000
JSON_VALUES = 12 * BATCH_STORIES
"""A pushed story is an object with up to 9 members."""
JSON_DEPTH = 32
OBJECT_KEYS = 100
TEXT_CHARACTERS = 1_000_000
EXPLAINED_CHARACTERS = 100_000
PARAMETER_CHARACTERS = 2000
CATEGORY_FILTERS = 100
PAGE_STORIES = 1000
LEADING_STORIES = 50
LARGEST_ID = 2**63 - 1
