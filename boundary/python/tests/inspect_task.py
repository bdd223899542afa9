"""Defines a small evaluation, in which a mock model counts a sample's words with the bash tool."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import exact
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

MODEL = "mockllm/model"


def answer(messages, *_):
    """Plays the model, which first calls the tool and then repeats the tool's output."""
    if messages[-1].role == "tool":
        output = ModelOutput.from_content(MODEL, messages[-1].text.strip())
    else:
        # Samples that shared a /tmp would count each other's words.
        output = ModelOutput.for_tool_call(MODEL, "bash", {"command": "cat words >> /tmp/all; wc -w < /tmp/all"})
    # Without this, Inspect downloads a tokenizer to count with.
    output.usage = ModelUsage()
    return output


@task
def count_words():
    return Task(
        dataset=[Sample("How many words?", target=str(n), files={"words": "word " * n}) for n in (2, 3, 7)],
        solver=[use_tools(bash(timeout=60)), generate()],
        scorer=exact(),
        model=get_model(MODEL, custom_outputs=answer),
        sandbox="boundary",
        message_limit=6,
    )
