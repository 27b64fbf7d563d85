import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

const ENTRIES = '(index|express|koa|opentelemetry|decorator)\\.js$';
const FRAMEWORKS = '^(express|koa)$';
const IOREDIS = '^(ioredis|cluster-key-slot)$';
const layers = (...names) => `^\\.\\.?/(\\.\\./)*((${names.join('|')})/|${ENTRIES})`;

/** Imports point one way: adapters -> http -> keys -> core -> stores. See docs/architecture.md. */
function forbid(files, regexes, ...patterns) {
  const message = 'This import points against the layers of docs/architecture.md.';
  return {
    files,
    rules: {
      '@typescript-eslint/no-restricted-imports': [
        'error',
        { patterns: [...regexes.map((regex) => ({ regex, message })), ...patterns] },
      ],
    },
  };
}

const typesOnly = (regex) => ({ regex, allowTypeImports: true, message: 'Import types only.' });

export default defineConfig(
  { ignores: ['dist', '**/target', '**/node_modules'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: 'error' } },
  {
    files: ['{test,examples}/**/*.{ts,mts,cts}'],
    extends: [tseslint.configs.recommended],
    // Chai's assertions, such as `.to.be.true`, are bare expressions.
    rules: { '@typescript-eslint/no-unused-expressions': 'off' },
  },
  { files: ['test/**'], languageOptions: { globals: globals.mocha } },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/consistent-type-imports': 'error',
      // A cancelled wait rejects with its signal's reason, which can be anything.
      '@typescript-eslint/prefer-promise-reject-errors': ['error', { allowThrowingUnknown: true }],
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
    },
  },
  forbid(['src/*.ts', 'src/cli/**'], [FRAMEWORKS, IOREDIS]),
  forbid(['src/express.ts'], [IOREDIS, '^koa$', '/stores/'], typesOnly('^express$')),
  forbid(['src/koa.ts'], [IOREDIS, '^express$', '/stores/'], typesOnly('^koa$')),
  forbid(['src/http/**'], [FRAMEWORKS, IOREDIS, layers('cli', 'stores')]),
  forbid(['src/keys/**'], [FRAMEWORKS, IOREDIS, layers('cli', 'http', 'stores')]),
  forbid(['src/core/**'], [FRAMEWORKS, IOREDIS, layers('cli', 'http', 'keys')]),
  forbid(['src/stores/**'], [FRAMEWORKS, IOREDIS, layers('cli', 'http', 'keys', 'core')]),
  forbid(['src/stores/redis/**'], [FRAMEWORKS, layers('cli', 'http', 'keys', 'core')]),
);
