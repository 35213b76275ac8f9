package hdfs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	gohdfs "github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/holdfast/holdfast/vfs"
)

const (
	defaultPort    = "8020"
	defaultTimeout = 5 * time.Second
	checksumChunk  = 512 // HDFS sums this many bytes at a time, and a block holds whole chunks
)

// A config is all that it takes to connect and to lay files out.
type config struct {
	client   gohdfs.ClientOptions
	kerberos *kerberos // nil unless each connection logs in for itself
	layout   layout
	timeout  time.Duration
}

func configure(namenode string, opts *Options) (cfg config, err error) {
	var conf hadoopconf.HadoopConf
	if opts.Client != nil {
		cfg.client = *opts.Client
	} else if conf, err = loadConf(opts.ConfDir); err != nil {
		return cfg, invalid(err)
	} else if err = cfg.authenticate(conf, opts); err != nil {
		return cfg, err
	}
	if namenode != "" || len(cfg.client.Addresses) == 0 {
		if cfg.client.Addresses, err = namenodes(conf, namenode); err != nil {
			return cfg, invalid(err)
		}
	}
	if cfg.layout, err = chooseLayout(conf, opts); err != nil {
		return cfg, invalid(err)
	}
	switch krb := cfg.client.KerberosClient; {
	case opts.StallTimeout < 0:
		return cfg, invalid(errors.New("the timeout is negative"))
	case cfg.client.Token != nil:
	case krb == nil && cfg.kerberos == nil && cfg.client.User == "":
		return cfg, invalid(errors.New("no HDFS user is given"))
	case krb != nil && krb.Credentials == nil:
		return cfg, invalid(errors.New("the Kerberos client has no credentials"))
	case (krb != nil || cfg.kerberos != nil) && cfg.client.KerberosServicePrincipleName == "":
		return cfg, invalid(errors.New("the NameNode's Kerberos principal is not given; set dfs.namenode.kerberos.principal"))
	}
	cfg.timeout = cmp.Or(opts.StallTimeout, defaultTimeout)
	return cfg, nil
}

// invalid only quotes its cause: a missing configuration file is not a missing stored file.
func invalid(cause error) error { return fmt.Errorf("%w: %s", vfs.ErrInvalid, cause.Error()) }

func loadConf(dir string) (conf hadoopconf.HadoopConf, err error) {
	if dir == "" {
		conf, err = hadoopconf.LoadFromEnvironment()
	} else if conf, err = hadoopconf.Load(dir); conf == nil && err == nil {
		err = fmt.Errorf("%s holds no core-site.xml or hdfs-site.xml", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("reading Hadoop's configuration: %w", err)
	}
	for name, value := range conf {
		conf[name] = strings.TrimSpace(value)
	}
	return conf, nil
}

// authenticate puts Kerberos before a delegation token, unlike Hadoop, because
// the client's handshake with a token fails on some NameNodes.
func (cfg *config) authenticate(conf hadoopconf.HadoopConf, opts *Options) (err error) {
	cfg.client = gohdfs.ClientOptionsFromConf(conf)
	secure := cfg.client.KerberosClient != nil || opts.Keytab != ""
	cfg.client.KerberosClient, cfg.client.Addresses = nil, nil
	cfg.client.User = cmp.Or(opts.User, os.Getenv("HADOOP_USER_NAME"))

	switch {
	case secure:
		cfg.kerberos = newKerberos(opts)
		if tokens := os.Getenv("HADOOP_TOKEN_FILE_LOCATION"); tokens != "" && !cfg.kerberos.usable() {
			if cfg.client.Token, err = gohdfs.LoadDelegationTokenFile(tokens); err != nil {
				return fmt.Errorf("%w: HADOOP_TOKEN_FILE_LOCATION: %s", vfs.ErrPermission, err.Error())
			}
			cfg.kerberos = nil
		}
	case cfg.client.User == "":
		current, err := user.Current()
		if err != nil {
			return invalid(fmt.Errorf("set HADOOP_USER_NAME: %w", err))
		}
		cfg.client.User = current.Username
	}
	return nil
}

// namenodes returns the addresses behind the authority of an hdfs: URL.
func namenodes(conf hadoopconf.HadoopConf, authority string) ([]string, error) {
	if authority == "" {
		defaultFS := cmp.Or(conf["fs.defaultFS"], conf["fs.default.name"])
		u, err := url.Parse(defaultFS)
		if defaultFS == "" {
			return nil, errors.New("no NameNode is named and fs.defaultFS is not set; give hdfs://host:port/path, or set HADOOP_CONF_DIR")
		} else if err != nil || !strings.EqualFold(u.Scheme, "hdfs") || u.Host == "" {
			return nil, errors.New("no NameNode is named and fs.defaultFS is not an hdfs:// URL; give hdfs://host:port/path")
		}
		authority = u.Host
	}
	addresses := []string{authority}
	if slices.Contains(strings.Fields(strings.ReplaceAll(conf["dfs.nameservices"], ",", " ")), authority) {
		if addresses = conf.NamenodesForNameservice(authority); addresses == nil {
			return nil, fmt.Errorf("the nameservice %s has no dfs.namenode.rpc-address", authority)
		}
	}
	for i, address := range addresses {
		u := url.URL{Host: address}
		port := cmp.Or(u.Port(), defaultPort)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || u.Hostname() == "" || strings.ContainsAny(address, "/,${ ") {
			return nil, fmt.Errorf("the NameNode %q is not a host or a host:port", address)
		}
		addresses[i] = net.JoinHostPort(u.Hostname(), port)
	}
	return addresses, nil
}

func chooseLayout(conf hadoopconf.HadoopConf, opts *Options) (l layout, err error) {
	l = layout{blockSize: opts.BlockSize, replication: opts.Replication}
	if text := conf["dfs.blocksize"]; l.blockSize == 0 && text != "" {
		if l.blockSize, err = parseSize(text); err != nil {
			return l, fmt.Errorf("dfs.blocksize: %w", err)
		}
	}
	if text := conf["dfs.replication"]; l.replication == 0 && text != "" {
		if l.replication, err = strconv.Atoi(text); err != nil {
			return l, fmt.Errorf("dfs.replication: %q is not a number", text)
		}
	}
	if l.umask, err = parseUmask(cmp.Or(conf["fs.permissions.umask-mode"], "022")); err != nil {
		return l, err
	} else if l.blockSize < 0 || l.blockSize%checksumChunk != 0 {
		return l, fmt.Errorf("the block size %d is not a positive multiple of %d", l.blockSize, checksumChunk)
	} else if l.replication < 0 || l.replication > math.MaxInt16 {
		return l, fmt.Errorf("the replication %d is out of range", l.replication)
	}
	return l, nil
}

// parseSize reads a size as Hadoop writes it: 134217728 or 128m.
func parseSize(text string) (int64, error) {
	digits, shift := strings.ToLower(text), 0
	for i, unit := range []string{"k", "m", "g", "t"} {
		if rest, ok := strings.CutSuffix(digits, unit); ok {
			digits, shift = rest, 10*(i+1)
			break
		}
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n <= 0 || n > math.MaxInt64>>shift {
		return 0, fmt.Errorf("%q is not a size such as 134217728 or 128m", text)
	}
	return n << shift, nil
}

// parseUmask reads both of Hadoop's forms: 027, and u=rwx,g=rx,o= for what is allowed.
func parseUmask(text string) (os.FileMode, error) {
	if n, err := strconv.ParseUint(text, 8, 9); err == nil {
		return os.FileMode(n), nil
	}
	classes := map[rune]os.FileMode{'u': 0o700, 'g': 0o070, 'o': 0o007, 'a': 0o777}
	rights := map[rune]os.FileMode{'r': 0o444, 'w': 0o222, 'x': 0o111}
	mask := os.ModePerm
	for clause := range strings.SplitSeq(text, ",") {
		who, what, ok := strings.Cut(strings.TrimSpace(clause), "=")
		if !ok || strings.Trim(who, "ugoa") != "" || strings.Trim(what, "rwx-") != "" {
			return 0, fmt.Errorf("fs.permissions.umask-mode: %q is not like 022 or u=rwx,g=rx,o=rx", text)
		}
		for _, class := range cmp.Or(who, "a") {
			for _, right := range what {
				mask &^= classes[class] & rights[right]
			}
		}
	}
	return mask, nil
}
