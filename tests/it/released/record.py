"""Usage: record.py STEADFAST > daemon-N.txt

Records what that command and its own daemon say to each other, through a socket between the two.
What differs between machines or runs becomes a `$` word, which `daemon.rs` fills in.
"""
import os, re, shutil, socket, subprocess, sys, tempfile, threading, time

MCP = "--shared -- python3 server.py"
LSP = "-- python3 server.py lsp"
COMMANDS = [
    f"call echo text=hello {MCP}",
    "daemon status",
    f"call refuse {MCP}",
    f"call crash {MCP}",
    "call echo --start-timeout 1s --shared -- sleep 60",
    "call echo --shared -- ./missing",
    f"lsp symbols a.w {LSP}",
    f"lsp definition a.w:1:1 {LSP}",
    f"lsp symbols missing.w {LSP}",
    "daemon stop",
]


def show(arrow, line):
    for word, text in [("$DIR", root), ("$PATH", os.environ["PATH"])]:
        line = line.replace(",".join(map(str, text.encode())), word + "_BYTES").replace(text, word)
    line = re.sub(r'"deadline":\d+', '"deadline":$LATER', line)
    line = re.sub(r'"pid":\d+', '"pid":"$NUMBER"', line)
    # When a line of stderr arrives, relative to the reply, is up to the scheduler.
    if not line.startswith('{"stderr"'):
        print(arrow, line, end="", flush=True)


def relay(arrow, source, sink):
    for line in source.makefile():
        show(arrow, line)
        sink.sendall(line.encode())
    sink.shutdown(socket.SHUT_WR)


def accept():
    while True:
        client, daemon = front.accept()[0], socket.socket(socket.AF_UNIX)
        daemon.connect(f"{root}/daemon/v1.sock")
        for ends in [(">", client, daemon), ("<", daemon, client)]:
            threading.Thread(target=relay, args=ends, daemon=True).start()


def start(command, home):
    env = {"PATH": os.environ["PATH"], "STEADFAST_DIR": home}
    return subprocess.Popen([sys.argv[1], *command.split()], cwd=root, env=env, stdout=sys.stderr)


with tempfile.TemporaryDirectory() as root:
    root = os.path.realpath(root)
    shutil.copy(os.path.join(os.path.dirname(__file__), "server.py"), root)
    with open(f"{root}/a.w", "w") as file:
        file.write("word\n")
    os.makedirs(f"{root}/front/daemon", mode=0o700)
    front = socket.socket(socket.AF_UNIX)
    front.bind(f"{root}/front/daemon/v1.sock")
    front.listen()
    threading.Thread(target=accept, daemon=True).start()
    running = start("daemon run", root)
    while not os.path.exists(f"{root}/daemon/v1.sock"):
        time.sleep(0.01)
    for command in COMMANDS:
        print("# steadfast", command, flush=True)
        start(command, f"{root}/front").wait()
    running.wait()
