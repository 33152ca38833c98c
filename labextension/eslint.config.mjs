import typescript from 'typescript-eslint';

export default typescript.config(typescript.configs.recommendedTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    // Job names and hold reasons are other people's text.
    'no-restricted-properties': [
      'error',
      { property: 'innerHTML' },
      { property: 'outerHTML' },
      { property: 'insertAdjacentHTML' },
    ],
  },
});
