"""A small site on the bench's boards, and the broker, gateway and cloud behind its bridge."""

import contextlib
import csv
import json
import os
import random
import sys
from pathlib import Path

import tomlkit

from covey.api.flashing import Dialogue, FlashOptions, flash
from covey.api.training import train
from covey.messages.mqtt import ONLINE, Topics
from covey.run.servers import CloudProcess
from covey.run.workspace import Workspace
from covey.site.keys import create_keys
from hil_tests.boards import NODES, PATIENCE_S
from hil_tests.player import LEVELS
from tests.gateway.mosquitto import Mosquitto, until

CLASSES = ("low", "middle", "high")
TOPICS = Topics("bench")
ROUND_S = 5
PLAYER = Path(__file__).with_name("player.py")


class Rig:
    def __init__(self, folder, radio, boards):
        self.folder, self.boards = folder, boards
        self.nodes = [boards[name] for name in NODES]
        self.site, self.bundle = folder / "site.toml", folder / "bundle"
        sensor = {"type": "own", "file": str(PLAYER), "readings": ["level"]}
        site = {
            "name": "bench",
            "round": f"{ROUND_S}s",
            "classes": list(CLASSES),
            "radio": radio,
            # Offloading is not left to the planner, which would find no need for it here.
            "policy": {"name": "tally", "every": 3},
            "bridge": boards["bridge"].device,
            "nodes": {
                name: boards[name].device | {"sensors": [sensor | {"current_ma": 0}]} for name in NODES
            },
        }
        self.site.write_text(tomlkit.dumps(site))
        self.keys = create_keys(folder / "bench.keys.toml")
        self.trained = train(self.site, _write_data(folder / "data.csv"), self.bundle, workers=1)
        self._gateway = None
        with contextlib.ExitStack() as stack:
            self.broker = stack.enter_context(Mosquitto(folder))
            self.listener = self.broker.listen()
            self._workspace = stack.enter_context(Workspace())
            self.cloud_url = CloudProcess(
                self._workspace, self.bundle, 0, self.keys.cloud_token
            ).wait_for_url()
            self._stack = stack.pop_all()

    def close(self):
        for board in self.boards.values():
            board.unwatch()
        self._stack.close()

    def flash(self, source, name):
        board = self.boards[name]
        board.unwatch()
        options = FlashOptions(
            port=board.port,
            keys=self.folder / "bench.keys.toml",
            sensors=(PLAYER,),
            driver=board.driver,
            trace=True,
        )
        flashed = flash(source, name, options, Dialogue(board.say))
        board.events = []
        if name in NODES:
            board.watch()
        return flashed

    def start_gateway(self, source):
        self.stop_gateway()
        options = [
            "--serial",
            self.boards["bridge"].port,
            "--broker",
            self.broker.url,
            "--cloud",
            self.cloud_url,
        ]
        command = [
            sys.executable,
            "-m",
            "covey.cli",
            "gateway",
            source,
            *options,
            "--state",
            self.folder / "state",
        ]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("COVEY_")}
        told = len(self.listener.on(TOPICS.gateway))
        self._gateway = self._workspace.start("gateway", command, env=environment, stderr=None)
        until(lambda: ONLINE in self.listener.on(TOPICS.gateway)[told:], "the gateway", PATIENCE_S, 0.1)

    def deploy(self, source):
        """The gateway comes before the nodes, which would otherwise found a network of their own."""
        self.stop_gateway()
        flashed = {"bridge": self.flash(source, "bridge")}
        self.start_gateway(source)
        return flashed | {name: self.flash(source, name) for name in NODES}

    def stop_gateway(self):
        if self._gateway:
            self._gateway.terminate()
            self._gateway.wait()

    def published(self, topic, condition=lambda message: True):
        """The first message on this topic, from now on, that meets the condition."""
        skipped = len(self.listener.on(topic))

        def found():
            assert self._gateway.poll() is None, "the gateway has ended"
            return next(filter(condition, map(json.loads, self.listener.on(topic)[skipped:])), None)

        return until(found, topic, PATIENCE_S, 0.1)


def _write_data(path):
    chance = random.Random(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*(f"{name}_level" for name in NODES), "label"])
        for row in range(600):
            state = row // 8 % len(CLASSES)
            writer.writerow([*(round(chance.gauss(LEVELS[state], 2), 2) for _ in NODES), CLASSES[state]])
    return path
