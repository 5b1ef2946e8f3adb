"""In the guest: runs the shell commands that come over the second serial port, a line of JSON each way."""

import json
import os
import subprocess
import tty

port = os.open("/dev/ttyS1", os.O_RDWR | os.O_NOCTTY)
tty.setraw(port)
with open(port, "rb", closefd=False) as commands, open(port, "wb", closefd=False) as answers:
    answer = [0, "ready"]
    while True:
        answers.write(json.dumps(answer).encode() + b"\n")
        answers.flush()
        command = ["bash", "-c", json.loads(commands.readline())]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        answer = [done.returncode, done.stdout.decode(errors="replace")]
