export const shout = (text: string): string => text.replaceAll("quiet", "LOUD");
