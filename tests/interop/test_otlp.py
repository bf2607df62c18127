"""Spans, as OpenTelemetry's own protobuf definitions decode them, in a trace that its SDK has begun."""

import asyncio
import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from conftest import CHILD
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.trace import TracerProvider
from served import ERAS, connected, eventually, gateway


def with_base64_ids(members):
    """OTLP's JSON differs from protobuf's own in this alone."""
    ids = {"traceId", "spanId", "parentSpanId"} & members.keys()
    return members | {key: base64.b64encode(bytes.fromhex(members[key])).decode() for key in ids}


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/json")
            body = json.loads(self.rfile.read(int(self.headers["content-length"])), object_hook=with_base64_ids)
            server.received.extend(ParseDict(body, ExportTraceServiceRequest()).resource_spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def plain(attributes):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in attributes}


@pytest.mark.parametrize("era", ERAS)
def test_spans_decode_and_are_joined_to_the_python_clients_trace(project, collector, era):
    project.servers(a={"command": CHILD})
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}", "OTEL_SERVICE_NAME": "gw"}

    async def work(url):
        async with connected(url, era) as client:
            with TracerProvider().get_tracer("agent").start_as_current_span("task") as task:
                for tool in ["read", "write"]:
                    await client.call_tool("mcp_call", {"server": "a", "tool": tool})
                return task.get_span_context()

    def spans():
        return [span for resource in collector.received for scope in resource.scope_spans for span in scope.spans]

    with gateway(project, "--otlp", **variables) as served:
        task = asyncio.run(work(served.said))
        eventually("both spans come", lambda: len(spans()) == 2)
    assert plain(collector.received[0].resource.attributes)["service.name"] == "gw"
    assert [span.status.code for span in spans()] == [Status.STATUS_CODE_UNSET, Status.STATUS_CODE_ERROR]
    decisions = [record for record in project.ledger() if record["type"] == "decision"]
    for span, record in zip(spans(), decisions, strict=True):
        assert (int.from_bytes(span.trace_id), int.from_bytes(span.parent_span_id)) == (task.trace_id, task.span_id)
        assert span.kind == Span.SPAN_KIND_SERVER and 0 < span.start_time_unix_nano < span.end_time_unix_nano
        said = plain(span.attributes)
        assert [said[f"metamcp.{key}"] for key in ["decision", "record.seq", "record.hash"]] == [
            record[key] for key in ["decision", "seq", "hash"]
        ]
