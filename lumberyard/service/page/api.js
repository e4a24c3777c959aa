// Calls to the service. A failure becomes an Error whose message is fit to show.

async function call(path, options) {
  let response;
  try {
    response = await fetch(path, options);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("Cannot reach the service. Check that “lumberyard serve” is still running.");
  }
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({}));
  throw new Error(failure.error ?? `The service answered ${response.status}.`);
}

export async function get(path, query = {}) {
  return (await call(`${path}?${new URLSearchParams(query)}`)).json();
}

export function post(path, body, signal) {
  return call(path, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body), signal });
}
