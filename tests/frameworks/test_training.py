"""Each script holds the line that the manual shows. Without that line it is a script for Gloo."""

import re
from pathlib import Path

import pytest
from jobs import lighthouse, run_job

HERE = Path(__file__).resolve().parent
DOCS = HERE.parents[1] / "docs"
TABLE = dict(
    re.findall(
        r"^\| \[[^]]+\]\(\S+/with_(\w+)\.py\) \| `([^`]+)`", (DOCS / "frameworks.md").read_text(), re.M
    )
)
FOR_GLOO = {
    "trainer": "",
    "transformers": "",
    "accelerate": "",
    "lightning": "strategy = DDPStrategy()",
    "deepspeed": "deepspeed.init_distributed()",
    "torchft": "group = torchft.ProcessGroupGloo(timeout=timedelta(seconds=60))",
}
CASES = ["trainer", "transformers", "accelerate", "lightning", "deepspeed 2", "deepspeed 3", "torchft"]
ANNOUNCEMENT = 'TUTTI_REPLACE_GLOO is set, so "gloo" groups run on Tutti'
# The model has some 16,000 parameters, and a loss or a norm would be a few.
LEAST_SUMMED = 16_000
THREE_REPLICAS_THEN_TWO = """
import os
os.environ["WORLD_SIZE"] = "3"
import torch
from tiny_job import BATCH, RATE, STEPS, TOKENS, make_model, report

model = make_model()
optimizer = torch.optim.SGD(model.parameters(), lr=RATE)
for step, rows in enumerate(TOKENS.chunk(STEPS)):
    rows = rows if step < 3 else rows[: 2 * BATCH]
    optimizer.zero_grad()
    model(input_ids=rows, labels=rows).loss.backward()
    optimizer.step()
report(model)
"""

pytestmark = pytest.mark.timeout(900)


def script_of(framework, *, for_gloo=False):
    lines = (HERE / f"with_{framework}.py").read_text().splitlines()
    if for_gloo:
        lines[lines.index(TABLE[framework])] = FOR_GLOO[framework]
        lines = [line for line in lines if "tutticcl" not in line]
    return "\n".join(lines)


def train(case, flags, ranks, *, for_gloo=False, status=0):
    framework, *arguments = case.split()
    with lighthouse(ranks) as address:
        script = script_of(framework, for_gloo=for_gloo)
        return run_job(script, flags, *arguments, status=status, TORCHFT_LIGHTHOUSE=address)


def train_on_gloo(case, flags, ranks):
    """Returns the loss."""
    job = train(case, flags, ranks, for_gloo=True)
    assert job.summed == {}
    assert [report["has_gloo_threads"] for report in job.reports] == [True] * ranks
    assert job.reports[0]["loss"] < job.reports[0]["first_loss"] - 0.3
    return job.reports[0]["loss"]


def assert_ran_on_tutti(job, ranks, loss):
    assert [report["has_gloo_threads"] for report in job.reports] == [False] * ranks
    assert [floats > LEAST_SUMMED for floats in job.summed[ranks].values()] == [True] * ranks
    assert [report["loss"] for report in job.reports] == pytest.approx([loss] * ranks, rel=1e-5)


def test_the_manual_shows_a_line_of_each_script():
    assert TABLE.keys() == FOR_GLOO.keys() == {case.split()[0] for case in CASES}
    for framework, line in TABLE.items():
        assert line in script_of(framework).splitlines()


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("case", CASES)
def test_the_line_and_the_option_reach_the_loss_of_gloo(case, ranks):
    loss = train_on_gloo(case, f"-n {ranks}", ranks)
    assert_ran_on_tutti(train(case, f"-n {ranks}", ranks), ranks, loss)
    unchanged = train(case, f"-n {ranks} --replace-gloo", ranks, for_gloo=True)
    assert_ran_on_tutti(unchanged, ranks, loss)
    assert unchanged.printed.count(ANNOUNCEMENT) == 1


def test_torchft_discards_no_step_without_a_fault():
    assert train("torchft", "-n 2", 2).printed.count("began 6 steps") == 2


def test_lightning_finds_its_place_among_hosts():
    loss = train_on_gloo("lightning", "-n 2", 2)
    assert_ran_on_tutti(train("lightning", "--hosts 1+1", 2), 2, loss)


@pytest.mark.parametrize("flags", ["-n 3", "--hosts 1+1+1"])
def test_torchft_loses_one_step_when_a_replica_is_killed(flags):
    """On Gloo the survivors would crash, so one process computes the loss."""
    job = train("torchft 3", f"{flags} --keep-going", 2, status=1)
    assert_ran_on_tutti(job, 2, run_job(THREE_REPLICAS_THEN_TWO, "-n 1").reports[0]["loss"])
    assert len(job.summed[3]) == 3
    assert re.search(r"rank 2 \(pid \d+.*\) was killed(,| or) crashed", job.printed)
    assert job.printed.count("began 7 steps") == 2


def test_the_manual_quotes_the_refusal_of_the_name():
    script = "import transformers; transformers.TrainingArguments(use_cpu=True, ddp_backend='tutti')"
    refusal = re.search("^ValueError: .*", run_job(script, "-n 1", status=1).printed, re.M)[0]
    assert refusal in (DOCS / "troubleshooting.md").read_text()
