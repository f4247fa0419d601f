"""Synthetic stories with label-specific words and noise."""

import random

import numpy as np

import newscat
from newscat.training.options import TrainOptions

FRUIT_AND_TOOLS = ("fruit/apple", "fruit/pear", "tools/hammer", "tools/saw", "weather")


def get_label_words(name, count=40):
    letters = random.Random(name)
    return ["".join(letters.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(count)]


def generate_stories(count, labels=FRUIT_AND_TOOLS, *, seed=0, shares=None, signal_share=0.4, length=14):
    """Return columns of stories. Each word is specific to its label with probability `signal_share`."""
    rng = random.Random(seed)
    words = {
        label: [word for part in label.replace("|", "/").split("/") for word in get_label_words(part)]
        for label in labels
    }
    noise_words = get_label_words("filler", 400) + [word for own in words.values() for word in own]
    categories = rng.choices(labels, shares, k=count)
    texts = [
        " ".join(
            rng.choice(words[label] if rng.random() < signal_share else noise_words) for _ in range(length)
        )
        for label in categories
    ]
    return {"text": texts, "category": categories}


def train_model(stories, **options):
    return newscat.train(stories, options=TrainOptions(**options))


def predict_labels(model, stories):
    return np.array([verdict.predicted for verdict in model.classify(stories["text"], threshold=0)])


def compute_accuracy(model, stories):
    return np.mean(predict_labels(model, stories) == stories["category"])
