import assert from 'node:assert/strict';
import { test } from 'node:test';

import { findDefaultsCell, parseParameters } from '../src/panel/parameters';
import { profileNames } from '../src/panel/profile-names';
import { countOf, duration, fileSize, shortId, size } from '../src/shared/format';
import { summarize } from '../src/shared/outcomes';

test('sizes, durations and counts get a fitting unit', () => {
  assert.deepEqual([1023, 1024, 1536, 2 ** 20].map(size), ['1023 MB', '1 GB', '1.5 GB', '1 TB']);
  assert.deepEqual([0, 1023, 1024, 2 ** 20].map(fileSize), ['0 B', '1023 B', '1 KB', '1 MB']);
  assert.deepEqual([-5, 119, 120, 7200, 172800].map(duration), [
    '0 s',
    '119 s',
    '2 min',
    '2 h',
    '2 d',
  ]);
  assert.deepEqual(
    [0, 1, 2].map((count) => countOf(count, 'job')),
    ['0 jobs', '1 job', '2 jobs'],
  );
});

test('a short id keeps the first part of the schedd and the whole number', () => {
  const full = ['ap1.example.org#12.0', 'ap2@host.org#7', 'ap3#1.5'];
  assert.deepEqual(full.map(shortId), ['ap1#12.0', 'ap2#7', 'ap3#1.5']);
});

test('parameters are split at the first equals sign', () => {
  const parsed = parseParameters(' rate = 0.5 \r\n\ncut=a == b\nempty =');
  assert.deepEqual(parsed, { rate: '0.5', cut: 'a == b', empty: '' });
  for (const line of ['rate', '= 1', '  = 1']) {
    assert.throws(() => parseParameters(line), { code: 'invalid_input' });
  }
});

test('the cell with the defaults assigns a parameter at its top level', () => {
  const cells = ['rate == 1\nif x:\n    rate = 2', 'other = 1', 'import os\nrate: float = 3'];
  const found = [['rate'], [], ['absent']].map((names) => findDefaultsCell(cells, names));
  assert.deepEqual(found, [2, 1, -1]);
});

test('different kernel choices get different valid names', () => {
  assert.deepEqual(profileNames('1 CPU, 2 GB', '', []), {
    name: 'htcondor-1CPU-2GB',
    display_name: 'HTCondor: 1 CPU, 2 GB',
  });
  const long = 'é x'.repeat(100);
  const images = ['', 'none', '/a/x.sif', '/b/x.sif', `/a/${long}1`, `/a/${long}2`];
  const names = images.map((image) => profileNames('1 CPU', image, []).name);
  names.push(profileNames('1 CPU', '', ['ticket']).name);
  assert.equal(new Set(names).size, names.length);
  names.forEach((name) => assert.match(name, /^[\w.-]{1,100}$/));
});

test('a wrong state is a problem only if the action changed no job', () => {
  const done = { ok: true, changed: true, message: 'Job 1.0 is held.' };
  const refused = { ok: false, changed: false, code: 'wrong_state', message: 'no', hint: 'why' };
  assert.deepEqual(summarize('hold', [done]), { summary: done.message, problems: [] });
  assert.deepEqual(summarize('hold', [done, refused]), {
    summary: '1 of 2 jobs held.',
    problems: [],
  });
  assert.equal(summarize('hold', Array(5).fill(refused)).problems.length, 3);
  const invalid = summarize('edit', [done, { ...refused, code: 'invalid_input' }]);
  assert.deepEqual(invalid.problems, [{ code: '', message: 'no', hint: 'why' }]);
});
