// The console's only script. It keeps a page up to date, and talks to the browser's passkeys.
// Every page is made by the server. No text from a call is ever turned into markup here.

const POLL_MS = 1000;
const ES256 = -7;
const EDDSA = -8;

/** @param {ArrayBuffer} buffer */
function toBase64Url(buffer) {
  const base64 = btoa(String.fromCharCode(...new Uint8Array(buffer)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** @param {string} text */
function fromBase64Url(text) {
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (char) => char.charCodeAt(0));
}

/**
 * @param {string} path
 * @param {object} body
 */
async function post(path, body = {}) {
  const response = await fetch(path, { method: "POST", body: JSON.stringify(body) });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

/** @param {{challenge: string, rpId: string, credentials: string[]}} toSign */
async function sign({ challenge, rpId, credentials }) {
  const allowCredentials = credentials.map((id) => ({ type: "public-key", id: fromBase64Url(id) }));
  const publicKey = { challenge: fromBase64Url(challenge), rpId, allowCredentials };
  const { response } = await navigator.credentials.get({ publicKey });
  return {
    authenticatorData: toBase64Url(response.authenticatorData),
    clientDataJSON: toBase64Url(response.clientDataJSON),
    signature: toBase64Url(response.signature),
  };
}

/**
 * What each form does, by its `data-action`. Each takes the form's fields, and gives the words to show.
 * @type {Record<string, (fields: Record<string, string>) => Promise<string>>}
 */
const actions = {
  async answer(fields) {
    const id = Number(fields.id);
    const toSign = await post("/answer/challenge", { ...fields, id });
    const signature = { format: "webauthn", ...(await sign(toSign)) };
    const { seq } = await post("/answer", { call: id, statement: toSign.subject, signature });
    return `Your answer is record ${seq}.`;
  },

  async enrol({ name, groups, principals }) {
    const random = () => crypto.getRandomValues(new Uint8Array(32));
    const list = (text) => text.split(",").flatMap((item) => item.trim() || []);
    const publicKey = {
      rp: { id: location.hostname, name: "metamcp console" },
      user: { id: random(), name, displayName: name },
      challenge: random(),
      pubKeyCredParams: [ES256, EDDSA].map((alg) => ({ type: "public-key", alg })),
      authenticatorSelection: { residentKey: "preferred" },
    };
    const { id, response } = await navigator.credentials.create({ publicKey });
    const key = toBase64Url(response.getPublicKey());
    const entry = {
      groups: list(groups),
      principals: principals.trim() ? list(principals) : undefined,
      passkeys: [{ id, publicKey: key, rpId: location.hostname, origin: location.origin }],
    };
    const lines = document.querySelector("#enrolment pre");
    lines.textContent = JSON.stringify({ [name.trim()]: entry }, null, 2);
    document.querySelector("#enrolment").hidden = false;
    lines.focus();
    return "The passkey is made. Give the lines below to a reviewer.";
  },

  async "sign-in"() {
    const toSign = await post("/sign-in/challenge");
    await post("/sign-in", { nonce: toSign.subject, assertion: await sign(toSign) });
    location.reload();
    return "";
  },

  async "sign-out"() {
    await post("/sign-out");
    location.assign("/");
    return "";
  },
};

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const action = actions[form.dataset.action];
  if (!action) return;
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  const status = form.querySelector(".status") ?? document.createElement("p");
  form.ariaBusy = "true";
  status.className = "status";
  status.textContent = "Waiting for your passkey…";
  try {
    status.textContent = await action(Object.fromEntries(new FormData(form, event.submitter)));
  } catch (error) {
    status.className = "status failed";
    status.textContent = error.name === "NotAllowedError" ? "No passkey was used." : `Not done: ${error.message}`;
  }
  form.ariaBusy = "false";
});

/**
 * A card never moves or vanishes, so that no click lands on another request than the one that was read.
 * @param {Document} fresh
 */
function updateCards(fresh) {
  const cards = document.querySelector("[data-cards]");
  if (!cards) return;
  for (const card of cards.children) card.classList.toggle("gone", !fresh.getElementById(card.id));
  for (const card of [...fresh.querySelector("[data-cards]").children]) {
    const shown = document.getElementById(card.id);
    if (!shown) cards.append(card);
    else if (shown.dataset.version !== card.dataset.version) shown.replaceWith(card);
  }
}

/**
 * A part is left alone while the keyboard or a selection is in it. This says whether all were brought up to date.
 * @param {Document} fresh
 */
function updateParts(fresh) {
  let isCurrent = true;
  for (const shown of document.querySelectorAll("[data-live]")) {
    const part = fresh.getElementById(shown.id);
    const isSame = part?.dataset.version ? part.dataset.version === shown.dataset.version : part?.isEqualNode(shown);
    if (!part || isSame) continue;
    const selection = getSelection();
    if (shown.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(shown, true))) {
      isCurrent = false;
      continue;
    }
    shown.replaceChildren(...part.childNodes);
    Object.assign(shown.dataset, part.dataset);
  }
  return isCurrent;
}

/** Asks for this page again and again. The server makes it only if it has changed. */
async function follow() {
  let stamp = "";
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    const response = await fetch(location.href, { headers: { "If-None-Match": stamp } }).catch(() => null);
    const text = response?.ok ? await response.text().catch(() => null) : null;
    document.querySelector("#offline").hidden = text !== null || response?.status === 304;
    if (text === null) continue;
    const fresh = new DOMParser().parseFromString(text, "text/html");
    document.title = fresh.title;
    updateCards(fresh);
    stamp = updateParts(fresh) ? response.headers.get("ETag") : "";
  }
}

if ("follows" in document.body.dataset) follow();
