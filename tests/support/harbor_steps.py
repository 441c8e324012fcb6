"""Harbor tasks with steps or collect hooks, in the form of `support.harbor.TASKS`."""

from support.harbor import FROM, load, rewarding
from support.sandboxes import BUSYBOX, DEBIAN

# Harbor needs a working folder that the image has.
PREBUILT = f'[environment]\ndocker_image = "{DEBIAN}"\nworkdir = "/srv"\n'
NO_SINGLE_STEP = {"instruction.md": None, "tests/test.sh": None}


def step(name, test=None, solution=None, **files):
    """The files of one step. In the names of `files`, two underscores stand for a slash."""
    found = {
        "instruction.md": f"Do {name}.\n",
        "tests/test.sh": test,
        "solution/solve.sh": solution,
    }
    found |= {path.replace("__", "/").replace("_sh", ".sh"): text for path, text in files.items()}
    return {f"steps/{name}/{path}": text for path, text in found.items() if text is not None}


def tables(*names):
    return "".join(f'[[steps]]\nname = "{name}"\n' for name in names)


def writing(rewards):
    return f"#!/bin/bash\necho '{rewards}' >/logs/verifier/reward.json\n"


TASKS = {
    # Each key has its own mean, in which a step that lacks the key counts as 0.
    "steps-mean": (
        {
            **NO_SINGLE_STEP,
            "task.toml": PREBUILT + tables("one", "two", "three", "four"),
            **step("one", rewarding("[ -e one ]"), "touch one"),
            **step("two", rewarding("[ -e one ] && [ -e two ]"), "touch two; exit 3"),
            **step("three", writing('{"reward": 0.5, "style": 1}'), ":"),
            **step("four", writing('{"style": 0.5}'), ":"),
        },
        {"reward": 0.625, "style": 0.375},
        {"reward": 0.125, "style": 0.375},
    ),
    # The idle agent is stopped by the second threshold, and the third step is not in its mean.
    "steps-thresholds": (
        {
            **NO_SINGLE_STEP,
            "task.toml": PREBUILT
            + tables("one")
            + "min_reward = { style = 0.5 }\n"
            + tables("two")
            + "min_reward = 1\n"
            + tables("three"),
            **step("one", writing('{"reward": 1, "style": 0.5}'), ":"),
            **step("two", rewarding("[ -e two ]"), "touch two"),
            **step("three", writing('{"reward": 1, "style": 1}'), ":"),
        },
        {"reward": 1, "style": 0.5},
        {"reward": 0.5, "style": 0.25},
    ),
    # A threshold on a reward that is not there is missed, and the last step that ran is the final.
    "steps-final": (
        {
            **NO_SINGLE_STEP,
            "task.toml": 'multi_step_reward_strategy = "final"\n'
            + PREBUILT
            + tables("one")
            + "min_reward = 0\n"
            + tables("two"),
            **step(
                "one",
                "[ -e one ] && key=reward || key=other\n"
                'echo "{\\"$key\\": 0.25}" >/logs/verifier/reward.json',
                "touch one",
            ),
            **step("two", writing('{"reward": 0.75}'), ":"),
        },
        {"reward": 0.75},
        {"other": 0.25},
    ),
    "steps-files": (
        {
            "instruction.md": None,
            "task.toml": """
                [verifier.env]
                BOTH = "task"
                KEPT = "${PARITY_UNSET:-kept}"
                [[steps]]
                name = "one"
                [[steps]]
                name = "two"
                verifier.env = { BOTH = "step" }
                [steps.healthcheck]
                command = "curl -sf localhost:8123/given"
                interval_sec = 1
                retries = 30
            """,
            "environment/Dockerfile": FROM
            + "RUN mkdir /tests && touch /tests/baked\nWORKDIR /app\n",
            "tests/helper": "task's",
            "tests/common": "common",
            "tests/test.sh": rewarding(
                '[ "$(ls /tests | xargs) $BOTH $KEPT $(<given)" = "common first helper test.sh'
                ' task kept one" ] && touch from-verifier && [ -e /logs/agent/note ]'
            ),
            "solution/solve.sh": "touch /logs/agent/note /logs/artifacts/note",
            **step("one", tests__first="x", workdir__given="one"),
            **step(
                "two",
                rewarding(
                    '[ "$(</tests/helper) $(</tests/common) $BOTH $KEPT $(xargs <seen)" ='
                    ' "step\'s common step kept from-verifier given seen two /logs/artifacts/note" ]'
                ),
                "#!/bin/bash\n(ls; curl -s localhost:8123/given; echo $KEPT\n"
                "find /tests /logs/verifier /logs/artifacts /logs/agent/note -type f) >seen 2>&-\n",
                tests__helper="step's",
                workdir__given="two",
                workdir__setup_sh='(sleep 1; exec python3 -m http.server 8123) >&- 2>/dev/null &\nrm -- "$0"\n',
            ),
        },
        {"reward": 1},
        {"reward": 0},
    ),
    "steps-users": (
        {
            **NO_SINGLE_STEP,
            "task.toml": """
                [[steps]]
                name = "one"
                agent.user = "worker"
                [[steps]]
                name = "two"
                verifier.user = "worker"
            """,
            "environment/Dockerfile": FROM
            + "RUN useradd -m worker && mkdir -m 777 /app\nWORKDIR /app\n",
            **step(
                "one",
                rewarding('[ "$(xargs <one) $(id -un)" = "worker worker /home/worker root" ]'),
                "#!/bin/sh\n(id -un; echo $HOME) >>one\n",
                workdir__setup_sh="id -un >one\n",
            ),
            **step(
                "two",
                rewarding('[ "$(xargs <two) $(id -un)" = "root /root worker" ]'),
                "#!/bin/sh\n(id -un; echo $HOME) >two\n",
            ),
        },
        {"reward": 1},
        {"reward": 0},
    ),
    # The verifiers are separate in the task's image, shared, and separate in an image of their own.
    "steps-separate": (
        {
            **NO_SINGLE_STEP,
            "task.toml": """
                artifacts = ["/app/always"]
                [verifier]
                environment_mode = "separate"
                [[steps]]
                name = "one"
                artifacts = [{ source = "/app/out", exclude = ["*.tmp"] }]
                [[steps]]
                name = "two"
                verifier.environment_mode = "shared"
                [[steps]]
                name = "three"
                artifacts = ["/tmp/state"]
                [[steps.verifier.collect]]
                command = "cat /app/stray >/tmp/state"
            """,
            "environment/Dockerfile": FROM + "WORKDIR /app\n",
            **step(
                "one",
                rewarding(
                    '[ "$(find /app /logs/artifacts -type f | sort | xargs)" ='
                    ' "/app/always /app/out/a /logs/artifacts/one" ]'
                ),
                "mkdir out; touch always out/a out/b.tmp /logs/artifacts/one; echo kept >stray",
            ),
            **step("two", rewarding("[ -e stray ]"), ":"),
            **step(
                "three",
                rewarding(
                    '[ "$PWD $(</tmp/state) $(find /app /logs/artifacts -type f | xargs)" ='
                    ' "/judge kept /app/always /logs/artifacts/one" ]'
                ),
                ":",
                tests__Dockerfile=FROM + "WORKDIR /judge\nCOPY . /tests\n",
            ),
        },
        {"reward": 1},
        {"reward": 0},
    ),
    # What is left of the work after the time limit is graded, and the next step still runs.
    "steps-timeout": (
        {
            **NO_SINGLE_STEP,
            "task.toml": PREBUILT + tables("one") + "agent.timeout_sec = 20\n" + tables("two"),
            **step("one", rewarding("[ -e one ]"), "touch one; sleep 600"),
            **step("two", rewarding("[ -e two ]"), "touch two"),
        },
        {"reward": 1},
        {"reward": 0},
    ),
    # One service lives through both steps, and each step's verifier gets what its hook saved.
    "steps-services": (
        {
            **NO_SINGLE_STEP,
            "task.toml": """
                artifacts = [{ source = "/tmp/dump", service = "store" }]
                [verifier]
                environment_mode = "separate"
                [[verifier.collect]]
                service = "store"
                command = "(cat /inbox/*; echo end) >>/tmp/dump"
            """
            + tables("one", "two"),
            "environment/Dockerfile": FROM + "WORKDIR /app\n",
            "environment/docker-compose.yaml": f"""
                services:
                  main:
                    volumes: ["inbox:/outbox"]
                  store:
                    image: {BUSYBOX}
                    command: sleep 3600
                    volumes: ["inbox:/inbox:ro"]
                volumes:
                  inbox: {{}}
            """,
            **step(
                "one",
                rewarding('[ "$(xargs </tmp/dump)" = "1 end" ]'),
                "echo 1 >/outbox/a",
                tests__Dockerfile=FROM + "COPY . /tests\n",
            ),
            **step(
                "two",
                rewarding('[ "$(xargs </tmp/dump)" = "1 end 1 2 end" ]'),
                "echo 2 >/outbox/b",
                tests__Dockerfile=FROM + "COPY . /tests\n",
            ),
        },
        {"reward": 1},
        {"reward": 0},
    ),
    # The hook needs the server that the agent left running. One that fails stops nothing.
    "collect": (
        {
            "task.toml": f"""
                artifacts = ["/tmp/dump.txt"]
                {PREBUILT}
                [verifier]
                environment_mode = "separate"
                [[verifier.collect]]
                command = "exit 3"
                [[verifier.collect]]
                command = "(curl -s localhost:8123/page; id -un) >/tmp/dump.txt"
                user = "nobody"
            """,
            "solution/solve.sh": """
                #!/bin/sh
                echo up >page
                setsid python3 -m http.server 8123 >/dev/null 2>&1 &
                until curl -s localhost:8123; do sleep 0.1; done
            """,
            "tests/test.sh": rewarding(
                '[ "$(xargs </tmp/dump.txt)" = "up nobody" ] && [ ! -e page ]'
            ),
        },
        {"reward": 1},
        {"reward": 0},
    ),
    # The reference solution and an idle agent need neither, so both run.
    "mcp-and-skills": (
        {
            "task.toml": PREBUILT
            + 'skills_dir = "/skills"\n[[environment.mcp_servers]]\nname = "files"\n'
            + 'transport = "stdio"\ncommand = "serve"\n',
            "solution/solve.sh": "touch done",
        },
        {"reward": 1},
        {"reward": 0},
    ),
}


def as_users(folder, *users, test=None):
    """A task with a step for each user, named after it. In `test`, STEP stands for that name."""
    accounts = "RUN useradd -m worker && useradd -m other && mkdir -m 777 /app\nWORKDIR /app\n"
    files = {**NO_SINGLE_STEP, "environment/Dockerfile": FROM + accounts}
    config = ""
    for user in users:
        files |= step(user, (test or rewarding("true")).replace("STEP", user))
        config += f'{tables(user)}agent.user = "{user}"\n'
    return load(folder, config, files).configure(network="none")
