/** The event by which the extension tells a widget that its kernel has stopped or restarted. */
export const KERNEL_GONE = 'jupyter-condor:kernel-gone';
