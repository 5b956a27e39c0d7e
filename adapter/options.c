// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <isa-l/crc64.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/log.h"
#include "base/text.h"
#include "iwarp/connection.h"
#include "roce/transport.h"

#define BOOT_ID "/proc/sys/kernel/random/boot_id"

enum {
	EXIT_USAGE = 2,
	MAC_LOCALLY_ADMINISTERED = 0x02
};

enum adapter_setting {
	ADAPTER_SOCKET = 1 << 0,
	ADAPTER_PROTOCOL = 1 << 1,
	ADAPTER_MAC = 1 << 2,
	ADAPTER_NAME = 1 << 3,
	ADAPTER_STRICT = 1 << 4,
	ADAPTER_SEED = 1 << 5,
	ADAPTER_SLOT = 1 << 6,
};

static const struct protocol *const protocols[] = { &roce_protocol, &iwarp_protocol };

static const char usage[] =
	"Usage: qprnicd [OPTION]... --adapter SPEC [--adapter SPEC]...\n"
	"Emulates qprnic RDMA adapters for QEMU guests or this machine, on an Ethernet switch.\n"
	"\n"
	"  -a, --adapter SPEC  add an adapter, up to 64. SPEC is a list with commas of:\n"
	"                        socket=PATH     where QEMU connects\n"
	"                        slot=on         or plug it into this machine instead (as root)\n"
	"                        slot=keep       the same, and a restarted qprnicd takes it over\n"
	"                        protocol=NAME   roce or iwarp (default: roce)\n"
	"                        mac=ADDRESS     such as 02:00:00:00:00:01 (default: random)\n"
	"                        name=NAME       for qprnicctl, beside the adapter's number\n"
	"                        strict=on       do all that a real card may, and report bugs\n"
	"                        seed=N          for a strict card's delays (default: 0)\n"
	"                        rate=400mbit, delay=2ms, jitter=100us, buffer=1mib, ecn=on, pfc=on\n"
	"                                        its link, as for 'qprnicctl link set'\n"
	"  -c, --control PATH  listen there for qprnicctl\n"
	"  -t, --tap NAME      add an uplink on this tap device, up to 8; it is made if need be.\n"
	"                      After NAME and a comma may come:\n"
	"                        trains=on       leave it to the host to cut up RoCE over IPv4\n"
	"  -v, --verbose       also print what goes into the journal that 'qprnicctl why' reads\n"
	"  -h, --help          show this text\n"
	"  -V, --version       show the version\n";

static void __attribute__((noreturn, format(printf, 1, 2))) refuse(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fprintf(stderr, "qprnicd: %s\nTry 'qprnicd --help'.\n",
		text_format(format, arguments).bytes);
	va_end(arguments);
	exit(EXIT_USAGE);
}

static const struct protocol *parse_protocol(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
		if (same_name(name, protocols[i]->name))
			return protocols[i];
	refuse("there is no protocol '%s'; use protocol=roce or protocol=iwarp", name);
}

/* ether_aton_r() takes single digits, and overlooks what follows the sixth byte. */
static bool looks_like_mac(const char *text)
{
	for (const char *shape = "xx:xx:xx:xx:xx:xx"; *shape; shape++, text++)
		if (*shape == ':' ? *text != ':' : !isxdigit((unsigned char)*text))
			return false;
	return !*text;
}

static void parse_mac(const char *text, uint8_t *mac)
{
	static const uint8_t zero[ETH_ALEN];
	struct ether_addr address;

	if (!looks_like_mac(text) || !ether_aton_r(text, &address))
		refuse("'%s' is not a MAC address such as 02:00:00:00:00:01", text);
	memcpy(mac, &address, ETH_ALEN);
	if (mac_is_group(mac) || memcmp(mac, zero, ETH_ALEN) == 0)
		refuse("'%s' is not a unicast MAC address; start it with 02", text);
}

static enum slot_use parse_slot(const char *text)
{
	struct errmsg errmsg;
	bool on;

	if (same_name(text, "keep"))
		return SLOT_KEEP;
	if (!read_switch(&errmsg, "slot", text, &on))
		refuse("--adapter: slot must be on, keep or off, and not '%s'", text);
	return on ? SLOT_ON : SLOT_OFF;
}

/* A restarted qprnicd must find the address that the card has, and other machines' must differ. */
static void derive_mac(const char *name, uint8_t *mac)
{
	FILE *file = fopen(BOOT_ID, "re");
	char boot_id[64];
	uint64_t hash;

	if (!file || !fgets(boot_id, sizeof(boot_id), file))
		refuse("cannot read " BOOT_ID " for a MAC address; give mac=ADDRESS");
	fclose(file);
	/* The faster version takes every CPU with SSE4.2 to have PCLMULQDQ. */
	hash = crc64_ecma_refl_base(0, (const uint8_t *)name, strlen(name));
	hash = crc64_ecma_refl_base(hash, (const uint8_t *)boot_id, strlen(boot_id));
	memcpy(mac + 1, &hash, ETH_ALEN - 1);
}

static bool name_is_taken(const struct options *options, const char *name)
{
	for (unsigned int i = 0; i < options->adapter_count; i++)
		if (options->adapter_names[i] && strcmp(options->adapter_names[i], name) == 0)
			return true;
	for (unsigned int i = 0; i < options->tap_count; i++)
		if (strcmp(options->taps[i].name, name) == 0)
			return true;
	return false;
}

/* A name must be valid for a network interface, and must not be taken for a port's number. */
static const char *parse_name(const struct options *options, const char *name)
{
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) ||
	       (name[length] && strchr("-_.", name[length])))
		length++;
	if (!isalpha((unsigned char)name[0]) || name[length] || length >= IFNAMSIZ)
		refuse("the name '%s' must start with a letter, and have at most %d letters, digits, "
		       "'-', '_' and '.'",
		       name, IFNAMSIZ - 1);
	if (name_is_taken(options, name))
		refuse("two ports have the name %s", name);
	return name;
}

/* Splits "key=value", and leaves @value at the value. */
static uint32_t parse_key(const char *option, char **value, const struct named *settings,
			  uint32_t *given)
{
	const char *key = strsep(value, "=");
	struct errmsg errmsg;
	uint32_t setting;

	key += strspn(key, BLANKS);
	if (!*value || !**value)
		refuse("'%s' in %s needs a value, as in %s=VALUE", key, option,
		       *key ? key : settings->name);
	if (!read_setting(&errmsg, key, settings, given, &setting))
		refuse("%s: %s", option, errmsg.text);
	return setting;
}

static void parse_setting(struct options *options, char *value, uint32_t *given)
{
	static const struct named settings[] = {
		{ "socket", ADAPTER_SOCKET },
		{ "protocol", ADAPTER_PROTOCOL },
		{ "mac", ADAPTER_MAC },
		{ "name", ADAPTER_NAME },
		{ "strict", ADAPTER_STRICT },
		{ "seed", ADAPTER_SEED },
		{ "slot", ADAPTER_SLOT },
		LINK_SETTING_NAMES,
		{},
	};
	struct function_config *adapter = &options->adapters[options->adapter_count];
	uint32_t setting = parse_key("--adapter", &value, settings, given);
	struct errmsg errmsg;
	bool valid = true;

	if (setting == ADAPTER_SOCKET)
		adapter->name = value;
	else if (setting == ADAPTER_SLOT)
		adapter->slot = parse_slot(value);
	else if (setting == ADAPTER_PROTOCOL)
		adapter->protocol = parse_protocol(value);
	else if (setting == ADAPTER_MAC)
		parse_mac(value, adapter->mac);
	else if (setting == ADAPTER_NAME)
		options->adapter_names[options->adapter_count] = parse_name(options, value);
	else if (setting == ADAPTER_STRICT)
		valid = read_switch(&errmsg, "strict", value, &adapter->strict);
	else if (setting == ADAPTER_SEED)
		valid = read_number(&errmsg, "seed", value, 0, UINT32_MAX, &adapter->seed);
	else
		valid = link_setting_read(&adapter->link, setting, value, &errmsg);
	if (!valid)
		refuse("--adapter: %s", errmsg.text);
}

/* A slot card has no socket, so messages call it by its name or its number. */
static void complete_slot_card(struct options *options, uint32_t given)
{
	static char numbered[MAX_ADAPTERS][sizeof("card4294967295")];
	unsigned int index = options->adapter_count;
	struct function_config *adapter = &options->adapters[index];
	const char *name = options->adapter_names[index];

	if (given & ADAPTER_SOCKET)
		refuse("--adapter takes socket or slot, not both");
	if (adapter->slot == SLOT_KEEP && !name)
		refuse("slot=keep needs name=NAME, by which the next qprnicd finds the card");
	if (adapter->slot == SLOT_KEEP && !(given & ADAPTER_MAC))
		derive_mac(name, adapter->mac);
	snprintf(numbered[index], sizeof(numbered[index]), "card%u", index + 1);
	adapter->name = name ?: numbered[index];
	options->slot_count++;
}

static void add_adapter(struct options *options, char *spec)
{
	struct function_config *adapter = &options->adapters[options->adapter_count];
	struct errmsg errmsg;
	uint32_t given = 0;

	if (options->adapter_count == MAX_ADAPTERS)
		refuse("one qprnicd serves at most %d adapters", MAX_ADAPTERS);
	adapter->protocol = &roce_protocol;
	adapter->mac[0] = MAC_LOCALLY_ADMINISTERED;
	if (getentropy(adapter->mac + 1, ETH_ALEN - 1))
		refuse("cannot draw a random MAC address");
	while (spec)
		parse_setting(options, strsep(&spec, ","), &given);
	if (adapter->slot)
		complete_slot_card(options, given);
	if (!adapter->name)
		refuse("--adapter needs socket=PATH or slot=on");
	if (!link_settings_check(&adapter->link, &errmsg))
		refuse("--adapter: %s", errmsg.text);

	for (const struct function_config *other = options->adapters; other < adapter; other++) {
		if (!other->slot && !adapter->slot && strcmp(other->name, adapter->name) == 0)
			refuse("two adapters have the socket %s", adapter->name);
		if (memcmp(other->mac, adapter->mac, ETH_ALEN) == 0)
			refuse("%s and %s have the same MAC address", other->name, adapter->name);
	}
	options->adapter_count++;
}

static void add_tap(struct options *options, char *spec)
{
	static const struct named settings[] = { { "trains", 1 }, {} };
	struct tap_config *tap = &options->taps[options->tap_count];
	struct errmsg errmsg;

	if (options->tap_count == MAX_TAPS)
		refuse("one qprnicd has at most %d taps", MAX_TAPS);
	tap->name = parse_name(options, strsep(&spec, ","));
	for (uint32_t given = 0; spec;) {
		char *value = strsep(&spec, ",");

		parse_key("--tap", &value, settings, &given);
		if (!read_switch(&errmsg, "trains", value, &tap->trains))
			refuse("--tap: %s", errmsg.text);
	}
	options->tap_count++;
}

void options_parse(struct options *options, int argc, char **argv)
{
	static const struct option flags[] = {
		{ "adapter", required_argument, NULL, 'a' },
		{ "control", required_argument, NULL, 'c' },
		{ "tap", required_argument, NULL, 't' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{},
	};
	int flag;

	while ((flag = getopt_long(argc, argv, ":a:c:t:vhV", flags, NULL)) != -1) {
		switch (flag) {
		case 'a':
			add_adapter(options, optarg);
			break;
		case 'c':
			if (options->control || !*optarg)
				refuse("give --control once, with a path");
			options->control = optarg;
			break;
		case 't':
			add_tap(options, optarg);
			break;
		case 'v':
			log_verbose = true;
			break;
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		case 'V':
			printf("qprnicd %s, hardware interface %d.%d\n", QPRNIC_RELEASE,
			       QPRNIC_VERSION_MAJOR, QPRNIC_VERSION_MINOR);
			exit(EXIT_SUCCESS);
		case ':':
			refuse("%s needs a value", argv[optind - 1]);
		default:
			if (optopt && strncmp(argv[optind - 1], "--", 2) != 0)
				refuse("there is no option -%c", optopt);
			refuse("there is no option %s", argv[optind - 1]);
		}
	}
	if (optind < argc)
		refuse("unexpected argument '%s'", argv[optind]);
	if (!options->adapter_count)
		refuse("give at least one --adapter, with socket=PATH or slot=on");
}
