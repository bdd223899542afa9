"""Hangs in the way that the argument names."""

import fcntl
import os
import select
import socket
import sqlite3
import subprocess
import sys
import threading
import time


def deadlock():
    lock = threading.Lock()
    lock.acquire()
    thread = threading.Thread(target=lock.acquire)
    thread.start()
    thread.join()


def timer_beside_prompt():
    threading.Timer(999, print).start()
    input()


def server_with_console():
    server = socket.create_server(("127.0.0.1", 0))
    select.select([server, sys.stdin], [], [])


def no_reply():
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(server.getsockname()).recv(1)


def no_connection():
    # The kernel ignores those who call once the queue is full.
    server = socket.create_server(("127.0.0.1", 0), backlog=0)
    return [socket.create_connection(server.getsockname()) for _ in range(9)]


def no_local_reply():
    server = socket.create_server("socket", family=socket.AF_UNIX)
    client = socket.socket(socket.AF_UNIX)
    client.connect(server.getsockname())
    client.recv(1)


def command_pipe():
    os.mkfifo("commands")
    select.select([os.open("commands", os.O_RDWR), sys.stdin], [], [])


def child_with_timeout():
    subprocess.run(["flock", "a", "flock", "a", "true"], timeout=999, check=False)


def record_lock():
    with open("records", "w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        if os.fork() == 0:
            fcntl.lockf(file, fcntl.LOCK_EX)
        os.wait()


def database():
    connection = sqlite3.connect("db", timeout=999)
    connection.execute("begin exclusive")
    subprocess.run([sys.executable, __file__, "database"], check=False)


def lease():
    # The kernel would end this process with SIGIO if anyone opened the file.
    with open("leased", "w+") as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        while True:
            time.sleep(0.05)


globals()[sys.argv[1]]()
