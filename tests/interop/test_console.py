"""The console in headless Chromium, whose virtual authenticator makes real passkeys.

With SCREENSHOTS set to a folder, each page is saved there, wide and narrow.
"""

import json
import os
from contextlib import contextmanager

import pytest
from conftest import METAMCP, program
from playwright.sync_api import expect, sync_playwright
from served import PATIENCE, free_port, running

POLICY = """@id("reads")
permit (principal, action, resource) when { resource.effect == "read" };

@id("no-secrets")
forbid (principal, action, resource) when { context.args has path && context.args.path like "*.env" };

@id("writes-need-a-lead")
@reason("A lead other than the caller must approve each write.")
permit (principal, action, resource in Server::"fs")
when {
  context has approval && context.approval.groups.contains("leads") &&
  context.approval.by != principal && context.approval.presence
};
"""
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def page():
    """A page with a passkey authenticator. Any script error, breach of the CSP or load from elsewhere fails the test."""
    flags = ["--disable-background-networking", "--no-proxy-server", "--ignore-certificate-errors"]
    flags.append("--host-resolver-rules=MAP console.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        faults = []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        devtools = page.context.new_cdp_session(page)
        devtools.send("WebAuthn.enable")
        options = {"protocol": "ctap2", "transport": "internal", "hasResidentKey": True}
        options |= {"hasUserVerification": True, "isUserVerified": True}
        devtools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
        yield page
        browser.close()
    assert not faults


@pytest.fixture
def work(project):
    project.servers(fs={"command": program("mcp-server-filesystem"), "args": [str(project.root / "work")]})
    project.write(".metamcp/policies/args.cedarschema", "type Args = { path?: Path };")
    project.write(".metamcp/policies/p.cedar", POLICY)
    return project.write("work/notes.md", "Launch is on Tuesday.").parent


def console(project, *flags):
    """Its `said` is the link that it prints."""
    return running([METAMCP, "console", *flags], "The console is at ", cwd=project.root, env=project.env)


def writing(project, path, content):
    args = json.dumps({"path": str(path), "content": content})
    command = [METAMCP, "call", "fs", "write_file", args, "--allow-writes", "--principal", "agent"]
    return running([*command, "--approval-wait", "600000"], "Request ", cwd=project.root, env=project.env)


def look(page, name):
    """Requires that the page fits a phone and a desk without scrolling sideways."""
    for size, width in [("narrow", 360), ("wide", 1200)]:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator("html").evaluate("root => root.scrollWidth") <= width, name
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{size}.png", full_page=True)


def visit(page, tab, name):
    page.get_by_role("navigation").get_by_role("link", name=tab).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(tab)
    look(page, name)


def enrol(project, page):
    page.get_by_label("Your name").fill("ana")
    page.get_by_label("Your groups").fill("leads, staff")
    page.get_by_role("button", name="Make a passkey").click()
    expect(page.locator("#enrolment pre")).to_contain_text("publicKey")
    project.write(".metamcp/policies/approvers.json", page.locator("#enrolment pre").inner_text())


def tab_to(page, locator):
    """Moves the focus there by the keyboard alone."""
    for _ in range(40):
        page.keyboard.press("Tab")
        if locator.evaluate("it => it === document.activeElement"):
            return
    pytest.fail(f"the keyboard does not reach {locator}")


def test_a_person_enrols_approves_and_refuses_and_the_bundle_names_them(project, work, page):
    with console(project, "--port", "0") as served:
        page.goto(served.said.split("?")[0])
        look(page, "locked")
        page.goto(served.said)
        assert "token" not in page.url
        for tab in ["Waiting", "Activity", "Policy", "Enrol"]:
            visit(page, tab, f"{tab.lower()}-empty")
        enrol(project, page)
        look(page, "enrol-full")

        visit(page, "Waiting", "waiting-empty")
        page.locator("body").evaluate("body => body.dataset.neverReloaded = 'yes'")
        read = ["call", "fs", "read_text_file", "--principal", "agent"]
        project.run(*read, json.dumps({"path": str(work / "notes.md")}))
        project.run(*read, json.dumps({"path": str(work / ".env")}), status=1)
        content = f"Launch is on Friday.\n\tAsk ana\u200b first.\u202e\n{HOSTILE}"
        with writing(project, work / "plan.md", content) as first:
            cards = page.get_by_role("article")
            expect(cards).to_have_count(1)
            for part in [
                "agent asks for fs/write_file",
                "overwrite",
                "U+200B",
                HOSTILE,
                "writes-need-a-lead",
                "no-secrets",
            ]:
                expect(cards.first).to_contain_text(part)
            tab_to(page, cards.first.get_by_label("Note"))
            page.keyboard.type("Agreed on the call")

            with writing(project, work / "other.md", "Something else") as second:
                expect(cards).to_have_count(2)
                expect(page).to_have_title("(2) Waiting · metamcp")
                expect(cards.first.get_by_label("Note")).to_have_value("Agreed on the call")
                look(page, "waiting-full")
                tab_to(page, cards.first.get_by_role("button", name="Approve"))
                page.keyboard.press("Enter")
                assert first.wait(PATIENCE) == 0 and (work / "plan.md").read_text() == content
                expect(cards.first.get_by_text("no longer waits")).to_be_visible()

                cards.last.get_by_label("Note").fill("Not that file")
                cards.last.get_by_role("button", name="Refuse").click()
                assert second.wait(PATIENCE) == 1 and "Not that file" in second.log()
                assert not (work / "other.md").exists()
        expect(cards.last.get_by_text("no longer waits")).to_be_visible()
        assert page.locator("body").get_attribute("data-never-reloaded") == "yes"
        look(page, "waiting-answered")

        cards.first.get_by_role("link", name="See what happened").click()
        expect(page.locator(".story")).to_contain_text("Agreed on the call")
        look(page, "call")
        visit(page, "Policy", "policy-full")
        visit(page, "Activity", "activity-full")
        project.run(*read, json.dumps({"path": str(work / "plan.md")}))
        expect(page.locator("tbody tr")).to_have_count(7)
        page.get_by_label("Search").fill("approved")
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_have_count(1)

    project.run("keygen", "--out", "k.pem")
    project.run("export-evidence", "--sign-key", "k.pem", "--out", "b.json")
    shown = project.shell("metamcp-verify b.json --key k.pub.pem --policies .metamcp/policies")
    assert "1 call approved by ana" in shown and "1 call refused by ana" in shown
    expect(page.get_by_role("alert")).to_be_visible()
    project.run("report", "b.json", "--key", "k.pub.pem", "--out", "report.html")
    page.goto((project.root / "report.html").as_uri())
    look(page, "report")


@contextmanager
def tls_proxy(project, port, upstream):
    project.shell("openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=console.test")
    temp = "".join(f"{kind}_temp_path tmp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    config = f"""daemon off; pid nginx.pid; error_log stderr notice; events {{}}
        http {{ access_log off; {temp} server {{
            listen 127.0.0.1:{port} ssl; ssl_certificate tls.crt; ssl_certificate_key tls.key;
            location / {{ proxy_pass http://127.0.0.1:{upstream}; proxy_set_header Host $http_host; }} }} }}"""
    command = [program("nginx"), "-e", "stderr", "-p", project.root, "-c", project.write("nginx.conf", config)]
    with running(command, "start worker process"):
        yield


def test_behind_a_proxy_an_approver_signs_in_with_a_passkey_and_lands_on_the_request(project, work, page):
    port, upstream = free_port(), free_port()
    url = f"https://console.test:{port}"
    with console(project, "--port", str(upstream), "--url", url) as served, tls_proxy(project, port, upstream):
        assert served.said == f"{url}/"
        page.goto(url)
        page.get_by_role("link", name="Enrol one").click()
        enrol(project, page)
        with writing(project, work / "plan.md", "Hello") as call:
            page.goto(f"{url}/calls/1")
            expect(page.locator("body")).not_to_contain_text("agent")
            look(page, "sign-in")
            page.get_by_role("button", name="Sign in with a passkey").click()
            expect(page.get_by_role("button", name="Approve")).to_be_visible()
            look(page, "call-waiting")
            page.get_by_role("button", name="Approve").click()
            assert call.wait(PATIENCE) == 0
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    assert project.verified()["approvals"]["approvedBy"] == {"ana": 1}


def test_tallies_and_a_shadow_are_shown(project, work, page):
    project.write(".metamcp/policies/tallies.toml", "[reads]\nwhen = 'resource.effect == \"read\"'\nwindow = '1h'")
    project.write(
        "trial/p.cedar", '@id("lists-only") permit (principal, action, resource == Tool::"fs/list_directory");'
    )
    for principal in ["ana", "ana", "bob"]:
        args = json.dumps({"path": str(work / "notes.md")})
        project.run("call", "fs", "read_text_file", args, "--principal", principal, "--shadow", "trial")
    with console(project, "--port", "0") as served:
        page.goto(served.said)
        visit(page, "Policy", "policy-tallies")
        expect(page.locator("main")).to_contain_text("2 for ana")
        page.get_by_role("link", name="these calls").click()
        expect(page.locator("tbody tr")).to_have_count(3)
        look(page, "activity-shadow")
        page.locator("tbody a").first.click()
        expect(page.locator("main")).to_contain_text("reads stood at 0")
        look(page, "call-tallies")
    project.run("export-evidence", "--out", "b.json")
    project.run("report", "b.json", "--out", "report.html")
    page.goto((project.root / "report.html").as_uri())
    look(page, "report-tallies")
