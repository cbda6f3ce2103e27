"""The reward of the stored run."""


def length(prompts, responses):
    return [len(response) for response in responses]
