"""What a sandboxed child can connect to, and which processes it can see. Every peer is the test's own, on loopback."""

import base64
import os
import signal
import socket

import pytest
from confined import web
from served import eventually


def hello(_):
    return b"hello"


def get(address):
    return f"proxied('GET http://{address}/ HTTP/1.1\\r\\nHost: elsewhere.test\\r\\n\\r\\n')"


def tunnel(address):
    return f"proxied('CONNECT {address} HTTP/1.1\\r\\n\\r\\nGET / HTTP/1.0\\r\\n\\r\\n')"


def direct(server):
    return f"greeting(socket.AF_INET, {server.server_address})"


def test_only_a_listed_host_and_port_is_reached(space):
    with web(hello) as listed, web(hello) as other_port, web(hello, "127.0.0.2") as other_host:
        space.servers(a=space.probe(allowedDomains=[listed.address]), none=space.probe(), free=space.probe(False))
        with space.gateway() as gateway:
            for line in [get(listed.address), tunnel(listed.address), direct(listed)]:
                assert gateway.value(line).endswith("hello")
                gateway.failure(line, "none")
            assert len(listed.seen) == 3 and listed.seen[0][1].get_all("Host") == [listed.address]
            for server in [other_port, other_host]:
                assert gateway.failure(direct(server)) == "ECONNREFUSED"
                for line in [get(server.address), tunnel(server.address)]:
                    notice = f"The sandbox of `a` refused a connection to {server.address}, which is not in"
                    assert notice in gateway.failure(line)
                assert f"its sandbox refused a connection to {server.address}" in gateway.log()
                assert server.seen == []
                assert gateway.value(direct(server), "free").endswith("hello")
            assert "refused a connection to unlisted.invalid:443" in gateway.failure(tunnel("unlisted.invalid:443"))
            assert gateway.failure("1 / 0") == "division by zero"
            assert gateway.value("[name for _, name in socket.if_nameindex()]") == ["lo"]
            assert "400 Bad Request" in gateway.failure("proxied('GET / HTTP/1.1\\r\\n\\r\\n')")


def test_a_name_with_a_private_address_needs_the_address_listed_and_a_denial_outranks_both(space):
    with web(hello) as server:
        name = f"localhost:{server.server_port}"
        space.servers(
            named=space.probe(allowedDomains=[name]),
            anything=space.probe(allowedDomains=["*"]),
            both=space.probe(allowedDomains=[name, server.address]),
            denied=space.probe(allowedDomains=[name, server.address], deniedDomains=["127.0.0.1"]),
        )
        with space.gateway() as gateway:
            for child in ["named", "anything"]:
                assert "is private and is not itself in `allowedDomains`" in gateway.failure(get(name), child)
            for spelling in ["127.0.0.1", "2130706433", "[::ffff:127.0.0.1]", "0.0.0.0"]:
                assert "is private" in gateway.failure(tunnel(f"{spelling}:{server.server_port}"), "anything")
            for line in [get(name), get(server.address)]:
                assert "is in `deniedDomains`" in gateway.failure(line, "denied")
            gateway.call("denied", "run", line=direct(server))
            assert server.seen == []
            assert gateway.value(get(name), "both").endswith("hello")


def test_the_users_own_proxy_is_used_and_its_password_is_not_shown(space):
    with web(hello) as proxy:
        entry = space.probe(allowedDomains=["outside.invalid:443"])
        space.servers(a=entry | {"env": {"HTTPS_PROXY": f"http://ana:a-long-password@{proxy.address}"}})
        with space.gateway() as gateway:
            gateway.value("proxied('CONNECT outside.invalid:443 HTTP/1.1\\r\\n\\r\\n')")
            gateway.failure(tunnel("other.invalid:443"))
            assert gateway.failure(direct(proxy)) == "ECONNREFUSED"
            assert gateway.value("'a-long' in str(os.environ)") is False
            for part in ["environ", "mem"]:
                assert gateway.failure(f"open('/proc/1/{part}')") == "EACCES"
        [(target, headers)] = proxy.seen
        assert target == "outside.invalid:443"
        assert base64.b64decode(headers["Proxy-Authorization"].split()[1]) == b"ana:a-long-password"


def test_no_unix_socket_is_reached_even_in_its_own_folders(space):
    space.servers(a=space.probe(allowWrite=["."]), free=space.probe(False))
    addresses = [str(space.root / "stream"), f"\0metamcp-test-{os.getpid()}"]
    with (
        socket.socket(socket.AF_UNIX) as named,
        socket.socket(socket.AF_UNIX) as abstract,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(str(space.root / "datagrams"))
        lines = ["socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b'x', 'datagrams')"]
        for listener, address in zip([named, abstract], addresses, strict=True):
            listener.bind(address)
            listener.listen()
            lines.append(f"socket.socket(socket.AF_UNIX).connect({address!r})")
        with space.gateway() as gateway:
            for line in lines:
                assert gateway.failure(line) == "EPERM"
                gateway.value(line, "free")
            assert gateway.value("len(socket.socketpair())") == 2


def test_no_other_process_is_seen_or_signalled(space):
    space.servers(a=space.probe(), b=space.probe(), free=space.probe(False))
    with space.gateway() as gateway:
        gateway.value("1", "b")
        assert gateway.value("sorted(filter(str.isdigit, os.listdir('/proc'))) == ['1', str(os.getpid())]")
        for pid in [gateway.process.pid, gateway.value("os.getpid()", "free")]:
            for line in [f"os.kill({pid}, 0)", f"Path('/proc/{pid}/cmdline').read_text()"]:
                assert gateway.failure(line) in ["ESRCH", "ENOENT"]
                gateway.value(line, "free")
        # Its session and its group are its sandbox's.
        assert gateway.value("[os.getsid(0), os.getpgid(0)]") == [1, 1]
        status = gateway.value("Path('/proc/self/status').read_text()")
        assert "CapEff:\t0000000000000000" in status and "NoNewPrivs:\t1" in status


@pytest.mark.parametrize("ending", ["the client leaves", "the gateway is killed", "the server exits", "it is idle"])
def test_no_descendant_outlives_it(space, ending):
    lifecycle = {"idleTimeoutMs": 1000} if ending == "it is idle" else "keep-alive"
    space.servers(a=space.probe(allowWrite=["."]) | {"lifecycle": lifecycle})
    with space.gateway() as gateway:
        gateway.value("leave_behind('lock')")
        assert space.is_locked("lock")
        match ending:
            case "the client leaves":
                gateway.process.stdin.close()
                gateway.process.wait()
                assert not space.is_locked("lock")
            case "the gateway is killed":
                gateway.process.send_signal(signal.SIGKILL)
            case "the server exits":
                assert "status: 7" in gateway.failure("os._exit(7)")
        eventually("the descendant ends", lambda: not space.is_locked("lock"))
