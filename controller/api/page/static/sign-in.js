// Asks for a token, or under Keystone also for a password, which is exchanged for one.

import { call, session } from "./api.js";
import { h, replace } from "./dom.js";
import { code, field, note } from "./widgets.js";

function passwordFields() {
  return [
    field("User", { name: "user", required: true, autocomplete: "username" }),
    field("Password", { name: "password", type: "password", required: true, autocomplete: "current-password" }),
    field("Project", { name: "project", required: true, autocomplete: "on" }),
    h(
      "div.pair",
      null,
      field("User's domain", { name: "domain", placeholder: "Default" }),
      field("Project's domain", { name: "project_domain", placeholder: "The same" }),
    ),
  ];
}

function tokenFields(auth) {
  const advice =
    auth === "keystone"
      ? ["Print one with ", code("openstack token issue")]
      : ["An operator makes one with ", code("baryon token create")];
  return [field("Token", { name: "token", type: "password", required: true }), note(advice)];
}

async function tokenFrom(values) {
  const token = values.token?.trim() ?? (await call("/baryon/v1/sign-in", { body: values })).token;
  if (!/^[!-~]+$/.test(token)) throw new Error("That is no token: it has blanks or unusual letters.");
  return token;
}

export function signInForm(auth, message, done) {
  const fields = h("div.fields");
  const problem = h("p.problem", { role: "alert" }, message);
  const submit = h("button.button.primary", null, "Sign in");
  const other = auth === "keystone" && h("button.text-button", { type: "button" });
  const ask = (password) => {
    replace(fields, password ? passwordFields() : tokenFields(auth));
    if (other) {
      other.textContent = password ? "Use a token" : "Use a password";
      other.onclick = () => ask(!password);
    }
    queueMicrotask(() => fields.querySelector("input").focus());
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      session.token = await tokenFrom(Object.fromEntries(new FormData(event.target)));
      await done();
    } catch (error) {
      problem.textContent = error.message;
    }
    submit.disabled = false;
  };
  ask(auth === "keystone");
  document.title = "Sign in · Baryon";
  const title = [h("img", { src: "logo.svg", alt: "" }), h("h1", null, "Sign in to Baryon")];
  return h("main.centred", null, h("form.sign-in", { method: "post", onsubmit }, title, fields, problem, submit, other));
}
