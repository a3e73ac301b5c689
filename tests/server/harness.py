"""A real server on loopback, around tiny models whose runtime a test can hold back or give its words."""

import json
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from weakref import WeakKeyDictionary

import numpy as np
import openai
from prometheus_client.parser import text_string_to_metric_families

from rejoinder.decoding.model import Model
from rejoinder.server.running import create_server
from rejoinder.server.settings import Settings
from rejoinder.web import LOOPBACK, listen

PATH = "/v1/chat/completions"
PATIENCE = 60
FACTS = "I bake bread in a small town. I love bread with honey!"


def system(content, **more):
    return {"role": "system", "content": content, **more}


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


HELLO = [system(FACTS), user("Hello, how are you today?")]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Puppet:
    """A runtime that records its work. After `hold`, each step waits for `allow`."""

    def __init__(self, model):
        self.runtime, self.vocabulary = model.runtime, model.contexts.layout.vocabulary
        self.contexts, self.batches = [], []
        self.script = self.gate = self.failure = None
        self.starts = WeakKeyDictionary()

    def __getattr__(self, name):
        return getattr(self.runtime, name)

    def say(self, text):
        self.script = [*self.vocabulary.encode(text).ids, self.vocabulary.end]

    def hold(self):
        self.gate = threading.Semaphore(0)

    def allow(self, steps=10**4):
        if self.gate:
            self.gate.release(steps)

    def start(self, threads, openings):
        self.contexts.append(self.vocabulary.decode(threads[0].ids))
        self.starts.update({thread: len(thread.ids) for thread in threads})
        return self.runtime.start(threads, openings)

    def logits(self, threads, counts):
        self.batches.append(len(threads))
        assert self.gate is None or self.gate.acquire(timeout=PATIENCE)
        if self.failure:
            raise self.failure
        rows = self.runtime.logits(threads, counts)
        ends = [len(thread.ids) - self.starts[thread] + 1 for thread in threads]
        places = [at for end, count in zip(ends, counts, strict=True) for at in range(end - count, end)]
        # A reply that is only scored was read before it was started, and keeps the model's logits.
        if self.script and min(places) >= 0:
            rows = np.full_like(rows, -1000)
            rows[range(len(rows)), np.take(self.script, places, mode="clip")] = 0
        return rows


class Served:
    def __init__(self, port, puppets, key):
        self.port, self.puppet, self.puppets = port, puppets[0], puppets
        self.url = f"http://{LOOPBACK}:{port}"
        # With no key set, any will do: SillyTavern sends the header regardless.
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key=key or "any", max_retries=0)

    def complete(self, messages=HELLO, model="tiny", stream=False, **fields):
        """Fields go in `extra_body`, which the client merges into the body as they are."""
        fields = {"max_tokens": 8, "seed": 0} | fields
        return self.client.chat.completions.create(
            model=model, messages=messages, stream=stream, extra_body=fields
        )

    def text(self, messages=HELLO, **fields):
        return self.complete(messages, **fields).choices[0].message.content

    def seen(self, messages, **fields):
        """What the model is given to read."""
        self.complete(messages, max_tokens=1, **fields)
        return self.puppet.contexts[-1]

    def connect(self):
        return closing(HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE))

    def call(self, path, body=None, method=None, **headers):
        with self.connect() as connection:
            data = json.dumps(body) if isinstance(body, dict | list) else body
            connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
            response = connection.getresponse()
            return response.status, response.read().decode(), response.headers

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.call("/metrics")[1])
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"rejoinder_{name}" and labels.items() <= sample.labels.items()
        )


@contextmanager
def serving(models, **settings):
    puppets = [Puppet(model) for model in models]
    copies = [Model(m.name, m.info, m.contexts.layout, p) for m, p in zip(models, puppets, strict=True)]
    with listen(0) as listener, create_server(copies, Settings(**settings)) as server:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        served = Served(listener.getsockname()[1], puppets, settings.get("api_key"))
        try:
            yield served
        finally:
            for puppet in puppets:
                puppet.allow()
            served.client.close()
            server.should_exit = True
            thread.join()
