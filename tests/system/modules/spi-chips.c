/* An SPI controller that plays the chips on its bus. Selects 0 and 1 have an MCP3008, and select 2 a MAX31865.
 * Select 1 is for the kernel's own driver, and the others for spidev. */
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/spi/spi.h>

#define MAX_BYTES 16

static ushort counts[8], rtd;
static uint speed_hz;
static bool unplugged;
module_param_array(counts, ushort, NULL, 0644);
module_param(rtd, ushort, 0644);
module_param(speed_hz, uint, 0444); /* That of select 0's last transfer. */
module_param(unplugged, bool, 0644);

static int bit(const u8 *bytes, int at) { return bytes[at / 8] >> (7 - at % 8) & 1; }

/* A start bit, four that choose the input, one to sample, a zero, and ten of the result. */
static void mcp3008(const u8 *in, u8 *out, int bytes)
{
	int start = 0, input = 0, at;

	while (start < 8 * bytes && !bit(in, start))
		start++;
	memset(out, 0xff, bytes);
	for (at = start + 1; at < 8 * bytes; at++) {
		int n = at - start, count = input & 8 ? counts[input & 7] : 0;

		if (n <= 4)
			input = input << 1 | bit(in, at);
		else if (n > 16 || (n > 5 && !(count >> (16 - n) & 1)))
			out[at / 8] &= ~(0x80 >> at % 8);
	}
}

static void max31865(const u8 *in, u8 *out, int bytes)
{
	static u8 registers[8] = { 0, 0, 0, 0xff, 0xff };
	int at;

	for (at = 1; at < bytes; at++) {
		int number = (in[0] + at - 1) & 7;

		if (in[0] & 0x80)
			registers[number] = in[at];
		else
			out[at] = registers[number];
	}
	if ((registers[0] & 0xa0) == 0xa0) { /* One shot, with the bias on. */
		registers[1] = rtd >> 8;
		registers[2] = rtd;
	}
	registers[0] &= 0xd1; /* The other bits clear themselves. */
}

static int exchange(struct spi_controller *controller, struct spi_message *message)
{
	u8 in[MAX_BYTES] = {}, out[MAX_BYTES] = {};
	int select = message->spi->chip_select, mode = message->spi->mode & SPI_MODE_3, bytes = 0;
	struct spi_transfer *transfer;

	message->status = -EMSGSIZE;
	if (message->frame_length <= MAX_BYTES) {
		list_for_each_entry(transfer, &message->transfers, transfer_list) {
			if (transfer->tx_buf)
				memcpy(in + bytes, transfer->tx_buf, transfer->len);
			if (select == 0)
				speed_hz = transfer->speed_hz;
			bytes += transfer->len;
		}
		if (!unplugged && select < 2 && (mode == SPI_MODE_0 || mode == SPI_MODE_3))
			mcp3008(in, out, bytes);
		if (!unplugged && select == 2 && mode & SPI_CPHA)
			max31865(in, out, bytes);
		list_for_each_entry(transfer, &message->transfers, transfer_list) {
			if (transfer->rx_buf)
				memcpy(transfer->rx_buf, out + message->actual_length, transfer->len);
			message->actual_length += transfer->len;
		}
		message->status = 0;
	}
	spi_finalize_current_message(controller);
	return 0;
}

/* As on a Pi, spidev's own speed is far too high. Its mode here suits neither chip. "dh2228fv" is a name that it takes. */
static struct spi_board_info chips[] = {
	{ .modalias = "dh2228fv", .chip_select = 0, .mode = SPI_MODE_2, .max_speed_hz = 125000000 },
	{ .modalias = "mcp3008", .chip_select = 1, .mode = SPI_MODE_0, .max_speed_hz = 1000000 },
	{ .modalias = "dh2228fv", .chip_select = 2, .mode = SPI_MODE_2, .max_speed_hz = 125000000 },
};
static struct platform_device *parent;
static struct spi_controller *controller;

static int __init start(void)
{
	int at, error;

	parent = platform_device_register_simple("spi-chips", PLATFORM_DEVID_NONE, NULL, 0);
	if (IS_ERR(parent))
		return PTR_ERR(parent);
	controller = spi_alloc_master(&parent->dev, 0);
	if (!controller)
		return -ENOMEM;
	controller->bus_num = 0;
	controller->num_chipselect = ARRAY_SIZE(chips);
	controller->mode_bits = SPI_MODE_3;
	controller->transfer_one_message = exchange;
	error = spi_register_controller(controller);
	for (at = 0; !error && at < ARRAY_SIZE(chips); at++)
		error = spi_new_device(controller, &chips[at]) ? 0 : -ENODEV;
	return error;
}

static void __exit stop(void)
{
	spi_unregister_controller(controller);
	platform_device_unregister(parent);
}

module_init(start);
module_exit(stop);
MODULE_LICENSE("Dual MIT/GPL");
