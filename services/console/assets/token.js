// The token of whoever signed in. Unlike a cookie, storage is not shared with a host's other ports.

const KEY = "threadle-token";
const LIFE = 30 * 24 * 60 * 60 * 1000;

export function keep(token) {
  localStorage.setItem(KEY, JSON.stringify({ token, until: Date.now() + LIFE }));
}

export function forget() {
  localStorage.removeItem(KEY);
}

export function kept() {
  const { token, until } = JSON.parse(localStorage.getItem(KEY) ?? "{}");
  if (Date.now() < until) return token;
  forget();
}
