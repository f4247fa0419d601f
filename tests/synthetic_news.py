"""Seeded synthetic stories, whose words no real model knows."""

import numpy as np
import pyarrow as pa

FILLER = ["the", "a", "of", "and", "today", "new", "after", "with", "says", "again", "more", "over"]
WORDS_PER_SUBJECT = 40


def get_subject_words(subject):
    """Return the random words specific to `subject`."""
    random = np.random.default_rng(list(subject.encode()))
    return ["".join(random.choice(list("bcdfghklmnprstvz"), 6)) for _ in range(WORDS_PER_SUBJECT)]


def generate_texts(subject, count, seed=0, words=slice(None)):
    """A subcategory's stories also use the words of its top category."""
    random, top = np.random.default_rng([seed, *subject.encode()]), subject.partition("/")[0]
    own, parent = get_subject_words(subject)[words], get_subject_words(top)[words]
    parts = (own, 5), (parent, 2), (FILLER, 4)
    return [
        " ".join(random.permutation([word for pool, size in parts for word in random.choice(pool, size)]))
        for _ in range(count)
    ]


def generate_table(subjects, count, seed=0, words=slice(None)):
    """`subjects` is a list, or a dict from subject to label."""
    labels = subjects if isinstance(subjects, dict) else {subject: subject for subject in subjects}
    texts = [text for subject in labels for text in generate_texts(subject, count, seed, words)]
    return pa.table({"text": texts, "category": np.repeat(list(labels.values()), count)})


def compute_accuracy(model, stories):
    verdicts = model.classify(stories["text"], threshold=0)
    return np.mean(
        [v.predicted == label for v, label in zip(verdicts, stories["category"].to_pylist(), strict=True)]
    )
