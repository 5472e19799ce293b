'use strict';
const data = JSON.parse(document.getElementById('data').textContent);
const byId = id => document.getElementById(id);
const NO_PAIR = -1, ALWAYS_OWN_NODE = 2, INGRESS = 0, EGRESS = 1;
const NAMESPACES_PER_PAGE = 60, PAIRS_PER_PAGE = 100, MAX_LISTED = 12;
const STATES = {
  none: {bit: 1, mark: '○', text: 'nothing connects'},
  some: {bit: 2, mark: '◐', text: 'some pairs or ports'},
  all: {bit: 4, mark: '●', text: 'every pair and port'},
  unknown: {bit: 8, mark: '?', text: 'some are unknown'},
};
// view is what the search leaves, and what is chosen within it.
const view = {from: [], to: [], port: null, states: [], cell: null};

// make adds strings as text nodes, which is the only way in which data reaches the page.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
const mark = state => make('span', {className: 'mark ' + state, ariaHidden: 'true'}, STATES[state].mark);
const count = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
const title = namespace => namespace || '(outside)';
const listed = (all, most = MAX_LISTED) => all.slice(0, most).join(', ') + (all.length > most ? ` and ${all.length - most} more` : '');

const unpacked = [];
function row(index) {
  if (!unpacked[index]) {
    const runs = data.rows[index];
    unpacked[index] = new Int32Array(data.ends.length);
    for (let i = 0, at = 0; i < runs.length; at += runs[i + 1], i += 2) unpacked[index].fill(runs[i], at, at + runs[i + 1]);
  }
  return unpacked[index];
}

function holds(ports, {number, protocol}) {
  return data.ports[ports].words.some(word => {
    const [range, of] = word.split('/'), [low, high = low] = range.split('-');
    return word === 'all' || of === protocol && +low <= number && number <= +high;
  });
}

function stateOf(outcome) {
  const any = ports => view.port ? holds(ports, view.port) : data.ports[ports].words.length > 0;
  if (any(outcome.unknown)) return 'unknown';
  if (any(outcome.allowed) && (view.port || data.ports[outcome.allowed].words[0] === 'all')) return 'all';
  return any(outcome.allowed) || outcome.ownNode ? 'some' : 'none';
}

// portsText names a set of ports, or only the one that is searched for.
function portsText(ports, most = Infinity) {
  const {words, except} = data.ports[ports];
  if (view.port) return holds(ports, view.port) ? view.port.text : '';
  return words[0] === 'all' ? 'all ports' : except ? 'all ports but ' + listed(except, most) : listed(words, most);
}

function outcomeText(outcome, most) {
  const [allowed, unknown] = [portsText(outcome.allowed, most), portsText(outcome.unknown, most)];
  const everything = view.port?.text ?? 'all ports';
  const parts = [allowed, unknown && 'unknown: ' + unknown, outcome.ownNode && allowed !== everything && everything + ' from a pod’s own node'];
  return parts.filter(Boolean).join('; ') || (view.port ? 'denied on ' + view.port.text : 'denied');
}

const searchable = data.ends.map(end => [end.name, title(end.namespace), ...end.members ?? [], ...end.labels ?? []].join('\n').toLowerCase());

// matching groups by namespace the ends that have every word of a search.
function matching(text) {
  const words = text.toLowerCase().split(/\s+/), groups = new Map();
  data.ends.forEach((end, i) => {
    if (!words.every(word => searchable[i].includes(word))) return;
    if (!groups.has(end.namespace)) groups.set(end.namespace, {namespace: end.namespace, ends: []});
    groups.get(end.namespace).ends.push(i);
  });
  return [...groups.values()];
}

function search() {
  const text = byId('port').value.trim().toLowerCase(), port = /^(\d+)(?:\/(tcp|udp|sctp))?$/.exec(text);
  view.port = port && port[1] >= 1 && port[1] <= 65535 ? {number: +port[1], protocol: port[2] ?? 'tcp', text: `${+port[1]}/${port[2] ?? 'tcp'}`} : null;
  byId('problem').textContent = text && !view.port ? 'A port is such as 9200 or 53/udp. All ports are shown.' : '';
  Object.assign(view, {from: matching(byId('from').value), to: matching(byId('to').value), states: data.outcomes.map(stateOf)});
  drawMatrix();
  chooseCell(null);
}

// paginate draws the first page of something, with buttons for the others.
function paginate(place, total, size, noun, draw) {
  let first = 0;
  const label = make('span');
  const turn = by => {
    if (first + by < 0 || by && first + by >= total) return;
    first += by;
    label.textContent = (total > size ? `${first + 1}–${Math.min(first + size, total)} of ` : '') + count(total, noun);
    previous.ariaDisabled = String(first === 0);
    next.ariaDisabled = String(first + size >= total);
    draw(first);
  };
  const previous = make('button', {onclick: () => turn(-size)}, 'Previous'), next = make('button', {onclick: () => turn(size)}, 'Next');
  place.replaceChildren(...total > size ? [previous, next, label] : noun === 'pair' ? [label] : []);
  turn(0);
}

function cellState(from, to) {
  let seen = 0;
  for (const target of to.ends) {
    const outcomes = row(data.ends[target].into);
    for (const source of from.ends) if (outcomes[source] !== NO_PAIR) seen |= STATES[view.states[outcomes[source]]].bit;
  }
  if (seen & STATES.unknown.bit) return 'unknown';
  return seen && (Object.keys(STATES).find(state => STATES[state].bit === seen) ?? 'some');
}

function cell(from, to) {
  const state = from && to && cellState(from, to);
  if (!state) return make('td');
  const label = `${title(from.namespace)} to ${title(to.namespace)}: ${STATES[state].text}`;
  const button = make('button', {tabIndex: -1, title: label, ariaLabel: label}, STATES[state].mark);
  button.onclick = event => {
    chooseCell({from, to, button});
    if (event.detail === 0) byId('pair-rows').querySelector('button')?.focus();
  };
  return make('td', {className: state}, button);
}

function drawGrid(corner, columns, rows) {
  const heading = (scope, text) => make('th', {scope, title: text}, make('span', {}, text));
  byId('matrix').replaceChildren(
    make('thead', {}, make('tr', {}, make('th', {}, corner), ...columns.map(text => heading('col', text)))),
    make('tbody', {}, ...rows.map(([namespace, cells]) => make('tr', {}, heading('row', title(namespace)), ...cells))));
  byId('matrix').querySelector('button')?.setAttribute('tabindex', 0);
}

function drawMatrix() {
  const page = (all, first) => all.slice(first, first + NAMESPACES_PER_PAGE);
  if (data.namespace) {
    // Only one row and one column are mapped, so they stand side by side.
    const [from, to] = [view.from, view.to].map(groups => new Map(groups.map(group => [group.namespace, group])));
    const others = [...new Set([...to.keys(), ...from.keys()])];
    paginate(byId('row-pages'), others.length, NAMESPACES_PER_PAGE, 'namespace', first => drawGrid('',
      ['from ' + data.namespace, 'to ' + data.namespace],
      page(others, first).map(name => [name, [cell(from.get(data.namespace), to.get(name)), cell(from.get(name), to.get(data.namespace))]])));
    return;
  }
  let rows = [], columns = [];
  const draw = () => drawGrid('from ↓  to →', columns.map(to => title(to.namespace)), rows.map(from => [from.namespace, columns.map(to => cell(from, to))]));
  paginate(byId('row-pages'), view.from.length, NAMESPACES_PER_PAGE, 'row', first => { rows = page(view.from, first); draw(); });
  paginate(byId('column-pages'), view.to.length, NAMESPACES_PER_PAGE, 'column', first => { columns = page(view.to, first); draw(); });
}

function setCurrent(within, button) {
  within.querySelector('[aria-current]')?.removeAttribute('aria-current');
  button?.setAttribute('aria-current', 'true');
}

function chooseCell(chosen) {
  view.cell = chosen;
  setCurrent(byId('matrix'), chosen?.button);
  byId('everywhere').hidden = !chosen;
  byId('pairs-title').textContent = chosen ? `${title(chosen.from.namespace)} → ${title(chosen.to.namespace)}` : 'Workloads';
  drawPairs();
}

function drawPairs() {
  const [sources, targets] = ['from', 'to'].map(side => view.cell ? view.cell[side].ends : view[side].flatMap(group => group.ends));
  // Denied pairs come last, as they are most of a well-guarded cluster.
  const passes = (byId('show').value || 'some all unknown,none').split(',').map(states => view.states.map(state => states.split(' ').includes(state)));
  // There can be millions, so they are counted and only one page is kept.
  const scan = (first, size) => {
    const kept = [];
    let total = 0;
    for (const wanted of passes) {
      for (const to of targets) {
        const outcomes = row(data.ends[to].into);
        for (const from of sources) {
          if (outcomes[from] === NO_PAIR || !wanted[outcomes[from]] || total++ < first || !size) continue;
          if (kept.push([from, to, outcomes[from]]) === size) return {kept};
        }
      }
    }
    return {kept, total};
  };
  byId('pair').hidden = true;
  paginate(byId('pair-pages'), scan(0, 0).total, PAIRS_PER_PAGE, 'pair', first => {
    byId('pair-rows').replaceChildren(...scan(first, PAIRS_PER_PAGE).kept.map(pair => pairRow(...pair)));
    byId('pair-rows').querySelector('button')?.setAttribute('tabindex', 0);
    byId('pair-rows').closest('.scroll').scrollTop = 0;
  });
}

function pairRow(from, to, outcome) {
  const [source, target, ports] = [data.ends[from].name, data.ends[to].name, outcomeText(data.outcomes[outcome], 4)];
  const button = make('button', {tabIndex: -1, ariaLabel: `${source} to ${target}: ${ports}`}, source);
  const onclick = () => {
    setCurrent(byId('pair-rows'), button);
    drawPair(from, to, data.outcomes[outcome]);
  };
  return make('tr', {onclick}, make('td', {}, button), make('td', {}, target), make('td', {}, mark(view.states[outcome]), ports));
}

function walkTable(ways) {
  const marks = {allowed: '✓ ', denied: '✕ ', unknown: '? '};
  const ports = (way, i) => !view.port && i > 0 && i === ways.length - 1 && data.ports[way.p].except ? 'other ports' : portsText(way.p);
  const quote = cite => make('code', {}, make('b', {}, `${cite.file}:${cite.line}`), ' ', cite.text);
  const stop = index => [make('p', {}, data.stops[index].text), ...(data.stops[index].cites ?? []).map(quote)];
  return make('table', {}, ...ways.flatMap((way, i) => view.port && !holds(way.p, view.port) ? [] : make('tr', {},
    make('td', {}, ports(way, i)),
    make('td', {className: way.v}, marks[way.v] + way.v), make('td', {}, ...way.s.flatMap(stop)))));
}

function drawPair(from, to, outcome) {
  const [source, target] = [data.ends[from], data.ends[to]];
  const about = (heading, end) => [make('h3', {}, heading + end.name), make('p', {className: 'dim'},
    [listed(end.labels ?? []), listed(end.members ?? [], end.namespace ? 3 : MAX_LISTED)].filter(Boolean).join(' · '))];
  const walk = (end, direction, other) => walkTable(data.walks[row(end.walks[direction])[other]]);
  const ownNode = !outcome.ownNode ? [] : [make('p', {}, 'A node always reaches its own pods, and ' +
    (outcome.ownNode === ALWAYS_OWN_NODE ? 'these are on the same node.' : 'some of these share a node. From any other node:'))];
  const quoted = word => /^\w[\w./:-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  const port = view.port?.text ?? 'PORT';
  byId('pair').replaceChildren(
    make('h2', {}, `${source.name} → ${target.name}`),
    make('p', {}, make('b', {}, outcomeText(outcome)), '. A connection needs both walks to allow it.'),
    ...about('Egress from ', source), walk(source, EGRESS, to),
    ...about('Ingress to ', target), ...ownNode, outcome.ownNode === ALWAYS_OWN_NODE ? '' : walk(target, INGRESS, from),
    make('p', {className: 'dim'}, 'For near misses and DNS: ',
      make('code', {}, `fairway why ${quoted(source.ask)} ${quoted(target.ask)} ${port}${data.family === 'IPv6' ? ' --ipv6' : ''}`)));
  byId('pair').hidden = false;
  byId('pair').focus();
}

// A table is one tab stop, within which the arrow keys move from button to button.
function moveWithArrows(table) {
  table.addEventListener('focusin', ({target}) => {
    if (target.tagName !== 'BUTTON') return;
    table.querySelector('[tabindex="0"]').tabIndex = -1;
    target.tabIndex = 0;
  });
  table.addEventListener('keydown', event => {
    const [down, right] = {ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1]}[event.key] ?? [];
    const start = event.target.closest('td');
    if (down === undefined || !start || event.altKey || event.metaKey) return;
    event.preventDefault();
    let [y, x] = [start.parentElement.rowIndex, start.cellIndex], next;
    do next = table.rows[y += down]?.cells[x += right]; while (next && !next.querySelector('button'));
    next?.querySelector('button').focus();
  });
}

document.addEventListener('keydown', event => {
  if (event.key === '/' && !event.target.matches('input')) {
    event.preventDefault();
    byId('from').focus();
  } else if (event.key === 'Escape' && event.target.closest('#pair, #pairs')) {
    const previous = byId(event.target.closest('#pair') ? 'pair-rows' : 'matrix');
    (previous.querySelector('[aria-current]') ?? previous.querySelector('[tabindex="0"]'))?.focus();
  }
});
for (const id of ['from', 'to', 'port']) byId(id).oninput = search;
byId('show').onchange = drawPairs;
byId('everywhere').onclick = () => {
  chooseCell(null);
  byId('show').focus();
};
moveWithArrows(byId('matrix'));
moveWithArrows(byId('pair-rows').parentElement);

const inside = data.ends.filter(end => end.namespace);
byId('summary').textContent = `${count(inside.length, 'workload')} in ${count(new Set(inside.map(end => end.namespace)).size, 'namespace')}, ` +
  `on TCP, UDP and SCTP over ${data.family}.` + (data.namespace ? ` Only the pairs that start or end in ${data.namespace}.` : '');
byId('legend').append(...Object.keys(STATES).map(state => make('span', {}, mark(state), STATES[state].text)));
if (data.notes) {
  byId('notes').hidden = false;
  byId('notes').querySelector('summary').append(count(data.notes.length, 'note'));
  byId('notes').querySelector('ul').append(...data.notes.map(note => make('li', {}, note)));
}
search();
