"""The peer of the `ingest` benchmark: `reader_poll.py DATABASE [URL]...` polls and prints the entry count."""

import logging
import sys
from contextlib import closing

from reader import make_reader

logging.disable()
with closing(make_reader(sys.argv[1])) as reader:
    for url in sys.argv[2:]:
        reader.add_feed(url)
    reader.update_feeds(workers=8, scheduled=False)
    reader.update_search()
    print(reader.get_entry_counts().total)
