// Calls the API with the token that this browser holds.
import { query } from './route.js';

// Two consoles may be mounted on one origin.
const tokenKey = `rota token ${location.pathname}`;

export const hasToken = () => localStorage.getItem(tokenKey) !== null;

export const setToken = (token) => (token ? localStorage.setItem(tokenKey, token) : localStorage.removeItem(tokenKey));

let skew = 0;

/** The cluster's time, in milliseconds. The browser's own clock may be wrong. */
export const now = () => Date.now() + skew;

const failure = (code, message) => Object.assign(new Error(message), { code });

/** Resolves to { data, age }, or fails with the API's code, or with 'offline' if no answer of the API came. */
export async function call(method, path, params, body, timeout = 20_000) {
  const headers = hasToken() ? { Authorization: `Bearer ${localStorage.getItem(tokenKey)}` } : {};
  let response, data;
  try {
    const signal = AbortSignal.timeout(timeout);
    response = await fetch(`api/v1/${path}?${query(params)}`, { method, headers, body: body && JSON.stringify(body), signal });
    data = await response.json();
  } catch {
    if (response?.status === 401) throw failure('unauthorized', 'You are not signed in.');
    const warning = method === 'GET' ? '' : ' The change may or may not have been made.';
    throw failure('offline', `The console's server does not answer${response ? ` (HTTP ${response.status})` : ''}.${warning}`);
  }
  if (response.headers.has('Rota-Now')) skew = Date.parse(response.headers.get('Rota-Now')) - Date.now();
  if (!response.ok) throw failure(data.code ?? 'offline', data.error ?? `HTTP ${response.status}`);
  return { data, age: 1000 * Number(response.headers.get('Rota-Age')) };
}

export const post = async (path, params, body) => (await call('POST', path, params, body)).data;
