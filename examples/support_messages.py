"""Print made-up messages to a shop's support bot, as JSONL."""

import itertools
import json

PRODUCTS = (
    *("kettle", "toaster", "blender", "printer", "router", "laptop", "tablet", "camera", "speaker"),
    *("monitor", "keyboard", "heater", "dishwasher", "microwave", "projector", "scanner", "thermostat"),
    *("doorbell", "treadmill", "humidifier"),
)
PROBLEMS = (
    "My {} will not turn on.",
    "The {} that I ordered has not arrived.",
    "My new {} makes a strange noise.",
    "I was charged twice for my {}.",
    "The {} came with a part missing.",
    "My {} stopped working after a week.",
    "You sent me the wrong {}.",
    "The {} was damaged in the post.",
    "My {} keeps switching itself off.",
    "My {} smells of burning.",
)
REQUESTS = ("What should I do?", "Can you help me?", "How do I get this sorted out?", "What are my options?")


def messages():
    """800 different messages from customers. They come from the templates above, so they are much alike."""
    return [
        {"prompt": f"{problem.format(product)} {request}", "product": product}
        for product, problem, request in itertools.product(PRODUCTS, PROBLEMS, REQUESTS)
    ]


if __name__ == "__main__":
    for message in messages():
        print(json.dumps(message))
