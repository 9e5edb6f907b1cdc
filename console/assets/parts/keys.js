// Keyboard shortcuts. All else is links, buttons and forms, which already work with the keyboard.
import { link } from '../lib/route.js';
import { help, tabs, toggleTheme, toggleZone } from './frame.js';

function step(by) {
  const rows = [...document.querySelectorAll('main tbody tr, main .rows > li')].filter((row) => row.querySelector('a, button'));
  const here = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, here + by)]?.querySelector('a, button').focus();
}

function find() {
  const box = document.querySelector('main [type=search]');
  if (box) box.focus();
  else location.assign(link('jobs'));
}

const keys = { '/': find, j: () => step(1), k: () => step(-1), t: toggleTheme, z: toggleZone, '?': help };
let previous;

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
  if (event.target.matches('input, textarea, select')) {
    if (event.key === 'Enter' && event.target.type === 'search') step(1);
    return;
  }
  const tab = previous === 'g' && tabs.find(([, , key]) => key === event.key);
  previous = event.key;
  if (tab) location.assign(link(tab[0]));
  else if (Object.hasOwn(keys, event.key)) keys[event.key]();
  else return;
  event.preventDefault();
}
