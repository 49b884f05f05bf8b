// A report as one page that needs nothing else. The data travels as JSON, and page/ only ever sets it as text.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { DIST } from '../base/install.ts';
import type { Report } from './model.ts';

const allowed = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

export function htmlOf(report: Report): string {
  const [script = '', style = ''] = ['js', 'css'].map((ending) =>
    fs.readFileSync(`${DIST}/report-page.${ending}`, 'utf8'),
  );
  const data = JSON.stringify({ ...report, root: path.basename(report.root) }).replaceAll('<', '\\u003c');
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${allowed(script)}; style-src ${allowed(style)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Kiln build report</title>
<style>${style}</style>
</head>
<body>
<noscript>This page needs JavaScript. <code>kiln report --markdown</code> gives a summary that does not.</noscript>
<script type="application/json" id="report">${data}</script>
<script>${script}</script>
</body>
</html>
`;
}
