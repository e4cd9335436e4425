package policy

// System returns the places of the system's programs, libraries and their settings, as
// programs spell them. Some are symbolic links, and some do not exist on a given machine.
// The host puts the real paths of the others into [Policy.Read].
//
// Only parts of /etc are listed, because a host that runs as root could read all the rest,
// such as /etc/shadow and the keys of other services.
func System() []string {
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/snap", "/nix/store", "/gnu/store",
		"/run/current-system", "/home/linuxbrew/.linuxbrew", "/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage",

		"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/static",
		"/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/shells", "/etc/login.defs",
		"/etc/hosts", "/etc/hostname", "/etc/host.conf", "/etc/resolv.conf", "/etc/gai.conf", "/etc/services", "/etc/protocols",
		"/etc/os-release", "/etc/lsb-release", "/etc/debian_version", "/etc/alpine-release", "/etc/redhat-release",
		"/etc/localtime", "/etc/timezone", "/etc/locale.alias", "/etc/locale.conf", "/etc/terminfo", "/etc/inputrc",
		"/etc/profile", "/etc/profile.d", "/etc/bash.bashrc", "/etc/bashrc", "/etc/zsh", "/etc/zshenv",
		"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates", "/etc/crypto-policies",
		"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf",
		"/etc/gitconfig", "/etc/gitattributes", "/etc/mime.types", "/etc/magic", "/etc/fonts", "/etc/xml",
		"/etc/perl", "/etc/python3", "/etc/php", "/etc/java", "/etc/maven/m2.conf", "/etc/maven/logging", "/etc/R", "/etc/clang",
	}
}

// SystemPatterns returns more of [System], as globs, since their names hold a version.
func SystemPatterns() []string {
	return []string{"/etc/python3.*", "/etc/java-*", "/etc/ld-musl-*", "/etc/ImageMagick-*"}
}
