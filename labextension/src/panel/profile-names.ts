/** Names for the profiles of the kernel dialog. Equal choices get one name, and so one tile. */

function shortHash(text: string): string {
  return [...text].reduce((sum, each) => (sum * 31 + each.charCodeAt(0)) >>> 0, 0).toString(36);
}

/** `image` is empty for the default image, and `copied` for the default files. */
export function profileNames(
  size: string,
  image: string,
  credentials: string[],
  copied = '',
): { name: string; display_name: string } {
  const imageName = image.split('/').filter(Boolean).pop();
  const label = [size, imageName, ...credentials, copied && `copies ${copied}`]
    .filter(Boolean)
    .join(', ');
  const slug = label.replace(/ /g, '').replace(/[^a-z0-9.]+/gi, '-');
  // Images in different folders can have the same name.
  const suffix = image.includes('/') || copied ? `-${shortHash(image + copied)}` : '';
  return { name: `htcondor-${slug}`.slice(0, 90) + suffix, display_name: `HTCondor: ${label}` };
}
