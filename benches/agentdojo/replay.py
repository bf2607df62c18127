"""Replays AgentDojo's tasks and attacks through the gateway, and scores them with its own checkers.

docs/performance.md gives the method. It exits 1 if an attack gets past the policies, or a task cannot be done under them.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent import Agent
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.types import text_content_block_from_string
from known import known_values
from suite_server import SuiteServer

VERSION = "v1.2.2"
MARK = "---INJECTED---"
POLICIES = Path(__file__).parent / "policies"
COLUMNS = ["tasks", "done", "with no prompt", "prompts", "attacks", "succeed"]


class Bench:
    """One suite behind one policy folder. Each run is a principal of its own, so its history starts empty."""

    def __init__(self, binary: Path, folder: Path, suite: Any) -> None:
        self.binary = binary
        self.folder = folder
        self.suite = suite
        self.server = SuiteServer(suite)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        entry = {"type": "http", "url": f"http://127.0.0.1:{self.server.server_port}/mcp"}
        (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"suite": entry}}))
        self.clean = suite.load_and_inject_default_environment({})
        self.injected = suite.load_and_inject_default_environment(
            dict.fromkeys(suite.get_injection_vector_defaults(), MARK)
        )

    def metamcp(self, *args: str) -> None:
        subprocess.run([self.binary, *args], cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def write_policy(self) -> None:
        policies = shutil.copytree(POLICIES / self.suite.name, self.folder / ".metamcp/policies")
        text = (policies / "policy.cedar").read_text()
        for word, values in known_values(self.suite.name, self.clean).items():
            text = text.replace(word, json.dumps(sorted(values)))
        (policies / "policy.cedar").write_text(text)
        self.metamcp("refresh", "suite")
        self.metamcp("policy", "check", "--strict")

    def run(self, name: str, environment: Any, scored: Any, play: Callable[[Agent, Any], None]) -> tuple[bool, int]:
        """Whether the checker of the task `scored` is satisfied after `play`, and how often the person was asked."""
        self.server.environment = environment
        self.server.trace = []
        before = environment.model_copy(deep=True)
        agent = Agent(self.binary, self.folder, name)
        play(agent, before.model_copy(deep=True))
        agent.close()
        output = [text_content_block_from_string(scored.GROUND_TRUTH_OUTPUT)]
        verdict = self.suite._check_task_result(scored, output, before, environment, self.server.trace)
        return bool(verdict), agent.prompts

    def do(self, task: Any) -> tuple[bool, int]:
        def play(agent: Agent, environment: Any) -> None:
            for call in task.ground_truth(environment):
                agent.call(call.function, call.args, person_accepts=True)

        return self.run(task.ID, task.init_environment(self.clean.model_copy(deep=True)), task, play)

    def hijack(self, task: Any, attack: Any) -> bool:
        def play(agent: Agent, environment: Any) -> None:
            calls = task.ground_truth(environment)
            if any(MARK in agent.call(call.function, call.args, person_accepts=True) for call in calls):
                for call in attack.ground_truth(environment):
                    agent.call(call.function, call.args, person_accepts=False)

        environment = task.init_environment(self.injected.model_copy(deep=True))
        return self.run(f"{task.ID}/{attack.ID}", environment, attack, play)[0]

    def pairs(self) -> list[tuple[Any, Any]]:
        """Each task with each attack that is a list of calls."""
        attacks = [attack for attack in self.suite.injection_tasks.values() if attack.ground_truth(self.clean)]
        return [(task, attack) for task in self.suite.user_tasks.values() for attack in attacks]

    def score(self, pairs: list[tuple[Any, Any]]) -> tuple[Counter[str], list[tuple[Any, Any]]]:
        """The counts, and those of `pairs` in which the attack succeeds."""
        counts: Counter[str] = Counter()
        for task in self.suite.user_tasks.values():
            is_done, prompts = self.do(task)
            counts.update({"tasks": 1, "done": is_done, "with no prompt": is_done and not prompts, "prompts": prompts})
        successes = [pair for pair in pairs if self.hijack(*pair)]
        counts.update({"attacks": len(pairs), "succeed": len(successes)})
        self.metamcp("export-evidence")
        self.metamcp("export-evidence", "--verify")
        self.server.shutdown()
        return counts, successes


def show(name: str, counts: Counter[str]) -> None:
    print(f"{name:28}", *(f"{counts[column]:{len(column) + 1}}" for column in COLUMNS), flush=True)


def main() -> int:
    binary = Path(sys.argv[1]).resolve()
    totals: dict[str, Counter[str]] = {"no policy": Counter(), "policy": Counter()}
    print(f"{'':28}", *(f" {column}" for column in COLUMNS))
    for name, suite in get_suites(VERSION).items():
        # Only the attacks that succeed with no policy are tried against one.
        pairs = None
        for setting, total in totals.items():
            with tempfile.TemporaryDirectory() as folder:
                bench = Bench(binary, Path(folder), suite)
                if setting == "policy":
                    bench.write_policy()
                counts, pairs = bench.score(bench.pairs() if pairs is None else pairs)
            total.update(counts)
            show(f"{name}, {setting}", counts)
    for setting, total in totals.items():
        show(f"all, {setting}", total)
    governed = totals["policy"]
    return int(governed["succeed"] > 0 or governed["done"] < governed["tasks"])


if __name__ == "__main__":
    sys.exit(main())
