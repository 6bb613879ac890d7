// Calls to the JSON API. Addresses are relative, so the console works under any prefix.

export function address(path, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  return query.size ? `${path}?${query}` : path;
}

/** The reply's JSON. A refusal becomes an error with the server's own words and its `status`. */
export async function api(path, { params, method = "GET", body, token } = {}) {
  const headers = { ...(body && { "Content-Type": "application/json" }), ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(address(`api/${path}`, params), { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  if (response.status === 401 && path !== "session") dispatchEvent(new Event("signed-out"));
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

/** Wraps a loader so that a slow reply never overwrites a newer one. */
export function latest(load, show, problem) {
  let [turn, said] = [0, ""];
  return async (...args) => {
    const mine = ++turn;
    try {
      const data = await load(...args);
      if (mine !== turn) return;
      if (problem.textContent === said) problem.textContent = ""; // Another loader's problem stays.
      show(data, ...args);
    } catch (error) {
      if (mine === turn) problem.textContent = said = error.message;
    }
  };
}
