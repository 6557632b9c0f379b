"""The sandbox and the limits on Linux 6.1, which has Landlock ABI 2, in both modes."""

import signal
import socket
import unittest

from machine import (
    MCPMOAT,
    REFUSED,
    STATE,
    UNRULY,
    Client,
    add_user,
    doctor,
    drop_in,
    personal_drop_in,
    run,
    servers,
    uid,
    unit_property,
    workspace,
)

LIMITS = "defaults = { memory_max = '128MiB', tasks_max = 32, cpu_max = 90, require = ['resource-limits'] }"
NAMESPACES = {"mount-namespace", "pid-namespace", "ipc-namespace"}


def setUpModule():
    print(run("uname", "--kernel-release", "--kernel-version"), end="", flush=True)
    assert unit_property("mcpmoat.socket", "ActiveState") == "active", "the socket did not come up at boot"
    add_user("ada")


class EitherMode:
    def holds(self, settings, namespaces):
        outside = workspace("ada").with_name(".profile")
        text = outside.read_text()
        listener = self.enterContext(socket.socket(socket.AF_UNIX))
        listener.bind("\0outside")
        listener.listen()
        with self.configured(settings), Client("ada", "--", *UNRULY) as client:
            sandbox = servers("ada")[0]["sandbox"]
            self.assertEqual((sandbox["landlock_abi"], set(sandbox["protections"]) & NAMESPACES), (2, namespaces))
            self.assertEqual((client.act(read="notes.txt"), client.act(write="new.txt")), ("notes of ada", "7"))
            for step in [
                {"read": outside},
                {"write": outside},
                {"truncate": outside},
                {"read": STATE / "audit.keys"},
                {"connect": "/run/dbus/system_bus_socket"},
                {"connect": "\0outside"},
            ]:
                self.assertIn(client.act(**step), REFUSED, step)
        self.assertEqual(outside.read_text(), text)

    def test_the_sandbox_holds(self):
        self.holds("", NAMESPACES)

    def test_the_sandbox_holds_without_namespaces(self):
        self.holds("defaults.namespaces = false", set())

    def test_limits_stop_a_greedy_server(self):
        self.assertEqual(doctor("ada")[1]["limits"]["state"], "ok")
        with self.configured(LIMITS), Client("ada", "--", *UNRULY) as client:
            (server,) = servers("ada")
            self.assertRegex(server["unit"], self.unit)
            usage = server["usage"]
            self.assertEqual([usage[name] for name in ["memory_max", "tasks_max", "cpu_max"]], [128 << 20, 32, 90])
            print(run(MCPMOAT, "status", user="ada"), flush=True)
            self.assertEqual([client.act(spawn=4), client.act(spawn=64), client.act(allocate=32)], ["4", "EAGAIN", "32"])
            self.assertRaisesRegex(ConnectionError, "SIGKILL", client.act, allocate=512)
            self.assertEqual(client.process.returncode, 128 + signal.SIGKILL)


class PersonalMode(EitherMode, unittest.TestCase):
    unit = r"\.scope$"

    @classmethod
    def setUpClass(cls):
        run("systemctl", "stop", "mcpmoat.socket")
        run("systemctl", "start", f"user@{uid('ada')}.service")

    def configured(self, text):
        return personal_drop_in("ada", text)


class SystemMode(EitherMode, unittest.TestCase):
    unit = "^mcpmoat-launcher@"

    @classmethod
    def setUpClass(cls):
        run("systemctl", "start", "mcpmoat.socket")

    def configured(self, text):
        return drop_in(text)
