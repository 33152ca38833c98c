import { LabIcon } from '@jupyterlab/ui-components';

export const condorIcon = new LabIcon({
  name: 'jupyter-condor:condor',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16">
    <path class="jp-icon3" fill="#616161" d="M12 7.5c.9 0 1.4.8 1.5 1.9C16 7 19.5 5.5 24 5.5
    l-2 2h1.3l-2.1 2h1l-2.4 1.8C18.3 12.6 16 13.3 13.6 13.4L15 18.5h-6l1.4-5.1
    C8 13.3 5.7 12.6 4.2 11.3L1.8 9.5h1L.7 7.5H2l-2-2c4.5 0 8 1.5 10.5 3.9.1-1.1.6-1.9 1.5-1.9z"/>
  </svg>`,
});
